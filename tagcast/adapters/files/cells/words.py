"""The words by which historians and LIMS head their columns, and what each says about the column."""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache

_LONGEST_UNIT = 16  # more in brackets is a remark


@lru_cache(maxsize=65536)
def as_words(name: str) -> str:
    """A name as lower-case words, without the unit in brackets.

    >>> as_words("DateTime (UTC)"), as_words("SAMPLE_ID")
    ('date time', 'sample id')
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", split_unit(name)[0])
    return " ".join(re.findall(r"[^\W_]+", folded(words)))


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def split_unit(name: str) -> tuple[str, str]:
    """A heading without the unit, or the remark, that follows it in brackets or after a comma.

    >>> split_unit("Bed depth [mm]"), split_unit("Air, °C (logger 42, sensor 7, left)")
    (('Bed depth', 'mm'), ('Air', '°C'))
    """
    unit = ""
    found = re.search(r"[\[(（]([^\[\]()（）]+)[\])）]$", name)
    if found and found.start():
        name, unit = name[: found.start()].strip(), found[1].strip() if len(found[1]) <= _LONGEST_UNIT else ""
    before, _, after = name.rpartition(",")
    return (before, after.strip()) if before and is_unit(after.strip()) else (name, unit)


def as_listed(name: str) -> str:
    """A name as an option that takes a list needs it: one that holds a comma is quoted as in CSV."""
    return '"' + name.replace('"', '""') + '"' if "," in name else name


def nearest(name: str, known: list[str], count: int = 5) -> list[str]:
    def likeness(other: str) -> float:
        return SequenceMatcher(None, folded(name), folded(other)).ratio() + (folded(name) in folded(other)) / 2

    return sorted(known, key=likeness, reverse=True)[:count]


class Vocabulary:
    """A test for a kind of heading. `in` holds for a whole heading, `within` for a part of one."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)

    def __contains__(self, name: str) -> bool:
        return bool(self._pattern.fullmatch(as_words(name)))

    def within(self, name: str) -> bool:
        return bool(self._pattern.search(as_words(name)))


TIME = Vocabulary(
    r"(?:(?:utc|local|event|source|excel|unix|e3) ?)?(?:date ?(?:and )?time|time ?(?:stamp|string)?|date|t ?stamp|epoch"
    r"|zeit(?:stempel|punkt)?|uhrzeit|datum(?: uhrzeit| zeit)?|fecha(?: y)?(?: hora)?|data(?: hora| ora)?|hora|ora"
    r"|heure|horodatage|tijd|tid|czas|aika|tarih|saat|время|дата(?: и)?(?: время)?"
    r"|日期时间|时间戳?|時間|時刻|日時|日期|日付|시간|일시|날짜)(?: ?(?:utc|local))?|ts|t"
)
TIMELIKE = Vocabulary(r"time|date|stamp|epoch|zeit|datum|fecha|hora|время|дата|时间|時間|日時|^(?:ts|t)$|\bat$")
YEAR = Vocabulary(r"year|yr|yy|yyyy|jahr|année|año|ano|anno|год|年")
MONTH = Vocabulary(r"month|mon?|mm|monat|mois|mes|mês|mese|месяц|月")
DAY = Vocabulary(r"day(?: of month)?|dd|dy|tag|jour|día|dia|giorno|день|日")
HOUR = Vocabulary(r"hour|hr|hh|stunde|час|时|時")
MINUTE = Vocabulary(r"minute|min|mn|mm|minuto|минута|分")
SECOND = Vocabulary(r"second|sec|ss|sekunde|seconde|segundo|секунда|秒")
ZONE = Vocabulary(
    r"(?:utc|gmt|tz|(?:time ?)?zone) ?offset(?: \w+)?|offset (?:from )?(?:utc|gmt)|time ?zone|tz(?: \w+)?|zeitzone"
)
MAYBE_ZONE = Vocabulary(r"zone|offset(?: (?:h|hours|min|minutes|s|seconds))?")
SAMPLED = Vocabulary(
    r"sampl|collect|taken|drawn|probe|entnahme|prélèv|prelev|muestr|amostr|coleta|отбор|проб|[取采]样|[取採]樣|採取|채취"
)
REPORTED = Vocabulary(
    r"result|report|analy|análi|anali|approv|authori|releas|complet|enter|entry|arriv|availab|tested|validat|known"
    r"|ergebnis|freigabe|befund|résultat|результат|анализ|报告|报出|化验|分析|结果|審|审核|報告|결과|분석"
)
TAG = Vocabulary(
    r"(?:tag|var|variable|signal|item|component|analyte|parameter|param|pi point)(?: ?(?:name|id|path))?|point name"
    r"|node id|variablen?name|messstelle|komponente|merkmal|тег|параметр|показатель"
    r"|位号|点名|标签|变量名?|(?:检测|分析)?项目|タグ名?"
)
MAYBE_TAG = Vocabulary(
    r"(?:point|sensor|test|analysis|property|attribute|channel|metric|field)(?: (?:name|id))?|name|path|名称"
)
VALUE = Vocabulary(
    r"(?:(?:var|tag|result|numeric|real|float|int|formatted|reported|measured|process|test) ?)?(?:value|result|entry)"
    r"|value y|val|reading|(?:mess)?wert|ergebnis|valeur|résultat|valor|valore|resultado|waarde|значение|результат"
    r"|数?值|値|(?:检测|分析)?结果|값"
)
QUALITY = Vocabulary(
    r"(?:(?:data|opc|tag|value|result|sample) ?)?(?:quality|status)(?: ?(?:code|flag|detail))?|validity|(?:is )?valid"
    r"|(?:is )?good|questionable|data ?integrity|qualität|gültigkeit|qualité|calidad|качество|质量码?|品質"
)
QUALITYLIKE = Vocabulary(r"quality|status|confidence")
UNIT = Vocabulary(
    r"(?:eng(?:ineering)? ?|result )?units?(?: of measure| abbreviation)?|uom|eu|einheit|unité|unidad|ед изм|单位|単位"
)
DESCRIPTION = Vocabulary(r"(?:tag )?descript(?:ion|or)|desc|beschreibung|bezeichnung|descripción|описание|描述")
PLACE = Vocabulary(
    r"(?:sampl(?:e|ing) |site )(?:point|location)(?: (?:name|id))?|(?:site|location)(?: (?:name|code|description))?"
    r"|stream|probe(?:nahme)?(?:stelle|ort)|entnahmestelle|[取采]样地?点"
)
ID = Vocabulary(r"(?:^| )(?:id|uid|key)$|^(?:row|index|idx|record|seq|sequence|unnamed \d+|millitm)$|[序编]号$")
NUMBERING = Vocabulary(
    r"(?:^| )(?:no|nr|num|number)$|^(?:n|heat|batch|lot|sample|cast|charge|schmelze|炉号|炉次)$|nummer$"
)
AGE = Vocabulary(r"(?:^| )(?:age|life|campaign|alter)(?: |$)|[炉枪]龄")

SAMPLE_ID = Vocabulary(r"(?:sample|proben?|lims|lab)(?: text)? ?(?:id|uid)")
SAMPLE_NUMBER = Vocabulary(r"sample|(?:sample|proben?|lims|lab) ?(?:no|nr|num|number|nummer)|(?:试样|样品)编?号")
COMPONENT = Vocabulary(r"(?:component|analyte|analysis|test|komponente|merkmal)(?: name)?|(?:检测|分析)项目")
ELAPSED = Vocabulary(r"x value|(?:elapsed|rel|relative|run|test) ?time|time elapsed|elapsed|t|time|zeit|laufzeit")
START = Vocabulary(r"start|begi?[nu]|trigger|anfang|début|inicio|开始")

GOOD = Vocabulary(r"^(?:good|ok\b|gut\b|valid\b|bon(?:ne)?\b|buen|хорош|好|良)")
APPROVED = Vocabulary(
    r"(?:auto ?)?(?:approved|authori[sz]ed|released|verified|validated|reviewed|accepted|confirmed|published|reported)"
    r"|final|completed?|finished|done|yes|y|normal|freigegeben|gültig|validé|approuvé|aprobado|aprovado|已?(?:审核|批准)"
)
PASSED = Vocabulary(r"pass(?:ed)?|in spec|合格")
FAILED = Vocabulary(r"fail(?:ed)?|(?:out of|off) spec|oos|不合格")
_CANCELLED = r"reject|cancel|void|deleted|retract|withdraw|revoked|storn|annul|作废|取消"
CANCELLED = Vocabulary(_CANCELLED)
BAD = Vocabulary(
    r"bad|uncertain|questionable|doubt|suspect|invalid|no data|error|fault|failure|stale|time ?out|offline|disabled"
    rf"|schlecht|ungültig|unsicher|mauvais|плох|坏|不良|{_CANCELLED}"
)

_UNIT_SIGN = re.compile(
    r"[\[(].*[\])]|.{0,8}[%‰°℃µμ³²].{0,8}|[^\s/]{1,5}/[^\s/]{1,5}|-|[kmcMG]?(?:m|g|t|l|L|s|Pa|W|Wh|V|A|Hz|N|J|bar)"
    r"|K|C|F|h|min|ppm|ppb|rpm|psi[ag]?|bar[ag]|pH|deg ?[CF]|N?m3|tph|gpm|ratio|cP|cSt|NTU|pct|mm ?H2O"
)
_NAME_AND_UNIT = re.compile(r"\w+, ?\S+|(?!vol|mol|mass|gew)[^\W\d]{3,} [%‰°℃].*", re.IGNORECASE)


def is_unit(text: str) -> bool:
    """
    >>> is_unit("vol %"), is_unit("Ash %")
    (True, False)
    """
    return bool(_UNIT_SIGN.fullmatch(text)) and not _NAME_AND_UNIT.fullmatch(text)

"""The words by which historians and LIMS head their columns, and what each says about the column."""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache


@lru_cache(maxsize=65536)
def spoken(name: str) -> str:
    """A name as lower-case words, without the unit in brackets.

    >>> spoken("DateTime (UTC)"), spoken("SAMPLE_ID")
    ('date time', 'sample id')
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", split_unit(name)[0])
    return " ".join(re.findall(r"[^\W_]+", folded(words)))


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def split_unit(name: str) -> tuple[str, str]:
    """
    >>> split_unit("Bed depth [mm]")
    ('Bed depth', 'mm')
    """
    found = re.search(r"[\[(（]([^\[\]()（）]{1,16})[\])）]$", name)
    return (name[: found.start()].strip(), found[1].strip()) if found and found.start() else (name, "")


def nearest(name: str, known: list[str], count: int = 5) -> list[str]:
    def likeness(other: str) -> float:
        return SequenceMatcher(None, folded(name), folded(other)).ratio() + (folded(name) in folded(other)) / 2

    return sorted(known, key=likeness, reverse=True)[:count]


class Words:
    """A test for a kind of heading. `in` holds for a whole heading, `within` for a part of one."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)

    def __contains__(self, name: str) -> bool:
        return bool(self._pattern.fullmatch(spoken(name)))

    def within(self, name: str) -> bool:
        return bool(self._pattern.search(spoken(name)))


TIME = Words(
    r"(?:(?:utc|local|event|source|excel|unix|e3) ?)?(?:date ?(?:and )?time|time ?(?:stamp|string)?|date|t ?stamp|epoch"
    r"|zeit(?:stempel|punkt)?|uhrzeit|datum(?: uhrzeit| zeit)?|fecha(?: y)?(?: hora)?|data(?: hora| ora)?|hora|ora"
    r"|heure|horodatage|tijd|tid|czas|aika|tarih|saat|время|дата(?: и)?(?: время)?"
    r"|日期时间|时间戳?|時間|時刻|日時|日期|日付|시간|일시|날짜)(?: ?(?:utc|local))?|ts|t"
)
TIMELIKE = Words(r"time|date|stamp|epoch|zeit|datum|fecha|hora|время|дата|时间|時間|日時|^(?:ts|t)$|\bat$")
HOUR = Words(r"hour|stunde")
SAMPLED = Words(
    r"sampl|collect|taken|drawn|probe|entnahme|prélèv|prelev|muestr|amostr|coleta|отбор|проб|[取采]样|[取採]樣|採取|채취"
)
REPORTED = Words(
    r"result|report|analy|análi|anali|approv|authori|releas|complet|enter|entry|arriv|availab|tested|validat|known"
    r"|ergebnis|freigabe|befund|résultat|результат|анализ|报告|报出|化验|分析|结果|審|审核|報告|결과|분석"
)
TAG = Words(
    r"(?:tag|var|variable|signal|item|component|analyte|parameter|param|pi point)(?: ?(?:name|id|path))?|point name"
    r"|node id|variablen?name|messstelle|komponente|merkmal|тег|параметр|показатель"
    r"|位号|点名|标签|变量名?|(?:检测|分析)?项目|タグ名?"
)
MAYBE_TAG = Words(r"(?:point|sensor|test|analysis|property|attribute|channel|metric)(?: (?:name|id))?|name|path|名称")
VALUE = Words(
    r"(?:(?:var|tag|result|numeric|real|float|int|formatted|reported|measured|process|test) ?)?(?:value|result|entry)"
    r"|value y|val|reading|(?:mess)?wert|ergebnis|valeur|résultat|valor|valore|resultado|waarde|значение|результат"
    r"|数?值|値|(?:检测|分析)?结果|값"
)
QUALITY = Words(
    r"(?:(?:data|opc|tag|value|result|sample) ?)?(?:quality|status)(?: ?(?:code|flag|detail))?|validity|(?:is )?valid"
    r"|(?:is )?good|questionable|data ?integrity|qualität|gültigkeit|qualité|calidad|качество|质量码?|品質"
)
QUALITYLIKE = Words(r"quality|status|confidence")
UNIT = Words(
    r"(?:eng(?:ineering)? ?|result )?units?(?: of measure| abbreviation)?|uom|eu|einheit|unité|unidad|ед изм|单位|単位"
)
DESCRIPTION = Words(r"(?:tag )?descript(?:ion|or)|desc|beschreibung|bezeichnung|descripción|описание|描述")
PLACE = Words(
    r"(?:sampl(?:e|ing) |site )(?:point|location)(?: (?:name|id))?|site|location|stream|probe(?:nahme)?(?:stelle|ort)"
    r"|entnahmestelle|[取采]样地?点"
)
ID = Words(r"(?:^| )(?:id|uid|key)$|^(?:row|index|idx|record|seq|sequence|unnamed \d+|序号|编号|millitm)$")
NUMBERING = Words(r"(?:^| )(?:no|nr|num|number)$|^(?:n|heat|batch|lot|sample|cast|charge|schmelze|炉号|炉次)$|nummer$")
AGE = Words(r"(?:^| )(?:age|life|campaign|alter)(?: |$)|[炉枪]龄")

GOOD = Words(r"^(?:good|ok\b|gut|valid\b|bon|buen|хорош|好|良)")
BAD = Words(
    r"bad|uncertain|questionable|doubt|suspect|invalid|not |no data|error|fault|fail|stale|time ?out|offline|disabled"
    r"|reject|cancel|void|deleted|schlecht|ungültig|unsicher|mauvais|плох|坏|不良"
)

_UNIT_SIGN = re.compile(
    r"[\[(].*[\])]|.{0,8}[%‰°℃µμ³²].{0,8}|[^\s/]{1,5}/[^\s/]{1,5}|-|[kmcMG]?(?:m|g|t|l|L|s|Pa|W|Wh|V|A|Hz|N|J|bar)"
    r"|K|C|F|h|min|ppm|ppb|rpm|psi[ag]?|bar[ag]|pH|deg ?[CF]|N?m3|tph|gpm|ratio|cP|cSt|NTU|pct|mm ?H2O"
)


def is_unit(text: str) -> bool:
    return bool(_UNIT_SIGN.fullmatch(text))

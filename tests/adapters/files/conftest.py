import openpyxl
import pytest

from tagcast.adapters.files import ReadOptions, read_record


@pytest.fixture
def read(tmp_path):
    """Read texts, bytes or paths as files. Options that are not `read_record`'s own go to `ReadOptions`."""

    def read(*files, labs=("lab",), inputs=None, exclude=(), labels=(), by_heat=False, **options):
        paths = []
        for i, file in enumerate(files):
            if isinstance(file, str | bytes):
                paths.append(tmp_path / f"file{i}.csv")
                paths[-1].write_bytes(file.encode() if isinstance(file, str) else file)
            else:
                paths.append(file)
        return read_record(
            paths, labs, inputs=inputs, exclude=exclude, labels=labels, by_heat=by_heat, reading=ReadOptions(**options)
        )

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook

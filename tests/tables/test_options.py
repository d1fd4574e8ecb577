import typer
from typer.testing import CliRunner

from jgibbs.cli.reading import Decimal, Encoding, Ignore, Label, Sep, SkipRows, Unlabeled
from jgibbs.tables import read_table


def test_the_options_go_to_the_reader_as_they_are(save):
    path = save("Title\na\tb\tx\ty\n1\t2\t3,5\té\n1\t2\t4\t-1\n", encoding="cp1252")
    app, tables = typer.Typer(), []

    @app.command()
    def read(
        label: Label = None,
        ignore: Ignore = None,
        unlabeled: Unlabeled = None,
        sep: Sep = None,
        decimal: Decimal = ".",
        encoding: Encoding = "utf-8",
        skip_rows: SkipRows = 0,
    ):
        file = {"sep": sep, "decimal": decimal, "encoding": encoding, "skip_rows": skip_rows}
        tables.append(read_table(path, label=label, ignore=ignore, unlabeled=unlabeled, **file))

    columns = "--label y --ignore a --ignore b --unlabeled -1"
    result = CliRunner().invoke(
        app, f"{columns} --sep tab --decimal , --encoding cp1252 --skip-rows 1"
    )
    assert result.exit_code == 0, result.output
    assert tables[0].features.tolist() == [[3.5], [4]]
    assert tables[0].labels.tolist() == ["é", None]

"""The options that say how to read a file, and what its columns are for."""

from typing import Any, get_args

import click

from fastsvm.api.request import given_fields
from fastsvm.cli.options import together
from fastsvm.settings import TASKS
from fastsvm.tables.options import Format, ReadOptions

reading_options = together(
    click.option("--format", type=click.Choice(get_args(Format)), help="Default: told from the content."),
    click.option("--missing", multiple=True, metavar="TEXT", help="One more spelling of a missing cell. Repeatable."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Of text, such as cp1252. Default: utf-8."),
    click.option("--delimiter", metavar="CHAR", help="Between cells, or the word tab. Default: told from the content."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark, '.' or ','. Default: told from the numbers."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names, if that is unclear."),
    click.option("--skip-rows", type=int, metavar="N", help="Lines above the table."),
    click.option("--header-rows", type=int, metavar="N", help="Lines of the header, with any of units or types."),
    click.option("--quotes/--no-quotes", default=None, help='Whether " encloses cells, if that is unclear.'),
    click.option("--sheet", metavar="NAME", help="Of a workbook. Default: the first with a table."),
    click.option("--keep-totals", is_flag=True, help="Take rows that look like totals for data."),
)
column_options = together(
    click.option("--target", metavar="COL", help="Default: label, target, class or y; without a header, the last."),
    click.option("--task", type=click.Choice(TASKS), help="Default: told from the target."),
    click.option("--ignore", multiple=True, metavar="COL", help="Leave a column out. Repeatable."),
    click.option("--feature", multiple=True, metavar="COL", help="Use a column that would be left out. Repeatable."),
    click.option("--categorical", multiple=True, metavar="COL", help="Treat codes as categories. Repeatable."),
    click.option("--text", multiple=True, metavar="COL", help="Use a column's words, as tf-idf. Repeatable."),
    click.option("--weight", metavar="COL", help="A weight for each row."),
)


def read_options(options: dict[str, Any]) -> ReadOptions:
    return ReadOptions(**given_fields(ReadOptions, options))

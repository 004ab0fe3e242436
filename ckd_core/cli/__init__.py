"""The `ckd` command. Each command imports what it needs when it runs, so that `ckd --help` is instant."""

import io
import sys

import typer

from ckd_core.cli import clinic, data, models, people, serve, site, studies

app = typer.Typer(
    help="Kidney-risk dashboard. Start with: ckd serve",
    epilog="Data are kept in the folder that CKD_WORKSPACE names, else in your user data directory. "
    "Exit status: 0 on success, 1 for an unexpected error, 2 for refused input, a held extract or damage, "
    "3 if an update must be retried.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serve.serve)
app.command()(data.demo)
app.command("import")(data.import_files)
app.command()(data.update)
app.command()(data.revert)
app.command()(clinic.worklist)
app.command()(clinic.letters)
app.command()(clinic.quality)
app.command()(studies.cohort)
app.command()(data.embed)
app.command()(models.train)
app.command()(models.evaluate)
app.command()(models.score)
app.command()(models.explain)
app.command()(studies.study)
app.command("models")(models.list_models)
app.command()(models.service)
app.command()(site.site)
app.command("datasets")(site.list_datasets)
app.command()(site.delete)
app.command()(people.people)
app.command()(people.grant)
app.command()(people.audit)
app.command()(data.check)
app.command()(site.backup)
app.command()(site.restore)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Units such as µmol/L must not crash a terminal that cannot show them.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(arguments, prog_name="ckd")
    except Exception as error:
        from ckd_core.errors import Refused
        from ckd_core.workflows.jobs.faults import explained, plain_message

        print(plain_message(cause := explained(error)), file=sys.stderr)
        sys.exit(2 if isinstance(cause, Refused | OSError) else 1)

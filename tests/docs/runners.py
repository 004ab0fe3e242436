"""The commands that need more than this process, each with the test or script that runs it."""

import re

INSTALLING = "tests/install/test_install.py::test_an_installed_copy_does_the_main_job"
POSTGRESQL = "tests/docs/test_examples.py::test_the_steps_for_postgresql_give_a_workspace_on_it"
SPARK = "tests/spark/test_cluster.py"

# The first pattern that matches the whole command counts. A script must hold the command word for word.
RUNNERS = {
    r"ckd serve .*--sign-in .*": "tests/browser/test_team.py"
    "::test_a_newcomer_is_given_a_clinic_sees_its_patients_and_is_audited",
    r"ckd serve( --port \d+| --no-browser)*": INSTALLING,
    r"ckd train .* --master spark://\S+": f"{SPARK}::test_training_through_spark_gives_the_held_out_risks_of_duckdb",
    r"ckd score .* --master sc://\S+": f"{SPARK}::test_scores_through_spark_connect_are_those_of_duckdb",
    r"streamlit run app\.py": "tests/browser/test_access.py"
    "::test_a_first_start_with_streamlit_run_prints_the_link_and_builds_the_demo",
    r"python3? -m venv \S+|(python3? -m |\S*/)?pip (install|wheel) .+": INSTALLING,
    r"make run": "tests/install/test_install.py::test_make_run_serves_the_dashboard",
    r"make (lint|test|test-longer|test-wheel)": ".ci/run",
    r"(createuser|createdb) .+|export CKD_DATABASE_URL=\S+": POSTGRESQL,
    r"python -m benchmarks.*": "tests/docs/test_benchmarks.py::test_the_benchmarks_print_their_table",
    r"python -m scripts\.screenshots.*": "tests/browser/test_screenshots.py",
}


def runner_of(command):
    return next((runner for pattern, runner in RUNNERS.items() if re.fullmatch(pattern, str(command))), None)


def runs_in_process(command):
    return command.words[:1] == ["ckd"] and not (command.words[1:2] == ["serve"] or "--master" in command.words)


def runs_tests(command):
    """Such a command is its own test."""
    return bool(re.fullmatch(r"pytest\b.*|make test-(full|slow|postgresql|other-python)|\.ci/run", str(command)))

"""The lint of the layers finds each kind of violation, and says where it is."""

import pytest

import lint_layers

ALLOWED = {
    "base/wire.h": '#include "postgres.h"\n#include "executor/executor.h"\n',
    "planner/core/cost.h": '#include "base/wire.h"\n',
    "planner/search/join.h": '#include "planner/core/cost.h"\n',
    "planner/search/join.c": '#include "planner/search/join.h"\n',
    "planner/hooks.h": '#include "planner/search/join.h"\n',
    "executor/run.h": '#include "planner/hooks.h"\n',
    "join_opt.c": '#include "executor/run.h"\n',
    **{f"batch/{number}.{kind}": "" for number in range(25) for kind in "ch"},
}


def findings_with(directory, files):
    for name, text in (ALLOWED | files).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return [
        finding.removeprefix(f"{directory}/")
        for finding in lint_layers.findings(directory)
    ]


@pytest.mark.parametrize(
    "file, line, header",
    [
        ("base/wire.c", '#include "executor/run.h"', "executor/run.h"),
        ("base/names.h", "  # include <executor/run.h>", "executor/run.h"),
        ("planner/core/cost.c", '#include "../search/join.h"', "planner/search/join.h"),
        ("planner/search/path.c", '#include "planner/hooks.h"', "planner/hooks.h"),
    ],
)
def test_an_include_of_a_higher_layer_is_found(tmp_path, file, line, header):
    assert findings_with(tmp_path, {file: f'#include "postgres.h"\n{line}\n'}) == [
        f"{file}:2: includes {header}, of a higher layer"
    ]


def test_a_folder_with_too_many_files_is_found(tmp_path):
    assert findings_with(tmp_path, {"batch/one_more.c": ""}) == [
        "batch: has 26 C files, and may have 25"
    ]


def test_a_folder_that_is_in_no_layer_is_found(tmp_path):
    assert findings_with(tmp_path, {"planner/misc/tools.h": ""}) == [
        "planner/misc: is in no layer; add it to LAYERS in test/lint_layers.py"
    ]

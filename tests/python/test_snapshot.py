import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from urllib.request import Request, urlopen

import pytest
import vramscope
from conftest import BINARY, NAMED_MODULES, ROOT, TOKEN, TRAINING, TWO_GPUS, frame, printed, write_snapshot


def python(code, **environment):
    return subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **environment}, text=True)


def test_answers_are_those_of_the_commands():
    snapshot = vramscope.open(TRAINING)
    assert snapshot.report() == json.loads(printed("report", TRAINING, "--format=json"))
    flags = ["--batch-scale=2", "--amp", "--gpu=t4", "--format=json"]
    prediction = snapshot.predict(batch_scale=2, amp=True, fused=False, ranks=None, gpu="t4")
    assert prediction == json.loads(printed("predict", TRAINING, *flags))
    assert snapshot.report()["devices"][0]["headline"] in repr(snapshot)


def test_the_data_frame_adds_up_to_the_peak():
    snapshot = vramscope.open(NAMED_MODULES)
    [gpu], rows = snapshot.report()["devices"], snapshot.to_pandas()
    assert len(rows) == gpu["allocations"]
    assert rows.free_event.dtype == "Int64"
    peak = gpu["peak_event"]
    alive = rows[(rows.alloc_event.fillna(-1) <= peak) & (rows.free_event.fillna(peak + 1) > peak)]
    assert alive["size"].sum() == gpu["peak_bytes"]
    assert rows[rows["name"] == "weight"].module.notna().any()

    assert len(snapshot.to_pandas(from_=peak, to=peak + 1)) < len(rows)
    kinds = ["parameters", "gradients"]
    assert set(snapshot.to_pandas(category=kinds).category) == set(kinds)
    assert "filename" in snapshot.to_pandas("frames")
    assert snapshot.to_pandas(search="no such text").empty


def test_errors_have_the_message_of_the_program(tmp_path):
    (tmp_path / "notes.txt").write_text("no snapshot")
    with pytest.raises(vramscope.Error) as refusal:
        vramscope.open("notes.txt")
    command = subprocess.run([BINARY, "report", tmp_path / "notes.txt"], capture_output=True, text=True)
    assert command.stderr == f"vramscope: {refusal.value}\n"
    with pytest.raises(vramscope.Error, match="absent.pkl: No such file"):
        vramscope.open("absent.pkl")
    with pytest.raises(vramscope.Error, match="--max-events"):
        vramscope.open(TRAINING, max_events=10)

    snapshot = vramscope.open(TRAINING)
    with pytest.raises(vramscope.Error, match="^--batch-scale: Give a multiple"):
        snapshot.predict(batch_scale=-1)
    with pytest.raises(vramscope.Error, match="(?s)^unexpected argument '--batch-scal'.*'--batch-scale'$"):
        snapshot.predict(batch_scal=2)
    with pytest.raises(vramscope.Error, match="choose from allocations, stacks, frames"):
        snapshot.to_pandas("events")


def test_a_report_over_its_budget_is_given_with_a_warning():
    snapshot = vramscope.open(TRAINING)
    with pytest.warns(UserWarning, match="Over budget") as warnings:
        assert snapshot.report(max_peak="1MiB")["budget"]["is_exceeded"]
    assert warnings[0].filename == __file__


def test_code_in_a_pickle_is_never_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "profile.pkl").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(vramscope.Error):
        vramscope.open("profile.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["-", "--help", "-o 模型 $(x).pkl"])
def test_any_name_is_a_file_also_after_a_change_of_folder(tmp_path, name):
    write_snapshot(tmp_path / name, [[frame("train")]] * 3)
    (tmp_path / "rules.toml").touch()
    snapshot = vramscope.open(name, rules="rules.toml")
    os.chdir("/")
    assert len(snapshot.to_pandas()) == 3


def test_a_pipe_or_a_file_that_has_changed_is_refused(tmp_path):
    os.mkfifo("pipe")
    with pytest.raises(vramscope.Error, match="Save it to a file"):
        vramscope.open("pipe")
    before = vramscope.open(write_snapshot(tmp_path / "profile.pkl", [[frame("train")]]))
    write_snapshot(tmp_path / "profile.pkl", [[frame("train")]] * 2)
    with pytest.raises(vramscope.Error, match="has changed since it was opened"):
        before.to_pandas()


def test_a_device_is_chosen_when_opening_or_for_one_call():
    both = vramscope.open(TWO_GPUS)
    assert len(both.report()["devices"]) == 2
    for gpu in both.report()["devices"]:
        one = vramscope.open(TWO_GPUS, device=gpu["device"])
        assert one.report()["devices"] == both.report(device=gpu["device"])["devices"] == [gpu]
        assert len(one.to_pandas()) == len(both.to_pandas(device=gpu["device"])) == gpu["allocations"]
        assert one.predict()["recorded_peak_bytes"] == gpu["peak_bytes"]
        assert gpu["headline"] in repr(one)
        assert repr(one.view()).startswith(f"GPU {gpu['device']}")
    for ask in [lambda: vramscope.open(TWO_GPUS, device=-1), lambda: both.predict(device=-1)]:
        with pytest.raises(vramscope.Error, match="nothing on device -1; choose from 0, 1"):
            ask()


def test_files_a_folder_and_an_archive_are_a_run(tmp_path):
    (tmp_path / "job").mkdir()
    files = [write_snapshot(tmp_path / f"job/rank{n}.pkl", [[frame("train")]] * (n + 1)) for n in range(2)]
    with zipfile.ZipFile("job.zip", "w") as archive:
        for file in files:
            archive.write(file, file.name)
    for run in [vramscope.open(*files), vramscope.open("job"), vramscope.open("job.zip")]:
        assert [rank["rank"] for rank in run.report()["ranks"]] == [0, 1]
        assert "| rank1.pkl" in run._repr_mimebundle_()["text/markdown"]
        with pytest.raises(vramscope.Error, match="'rank0.pkl', 'rank1.pkl'. Open one of them"):
            run.to_pandas()
        with pytest.raises(vramscope.Error, match="only in the report on one file"):
            run.report(device=0)

    (tmp_path / "job/rank2.pkl").write_bytes(files[1].read_bytes()[:100])
    with pytest.warns(UserWarning, match="rank2.pkl"):
        assert vramscope.open("job").report()["incomplete"]


def test_an_upload_keeps_its_secrets_off_the_command_line(tmp_path, server, monkeypatch):
    spy = tmp_path / "spy"
    spy.write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/arguments\nexec "{BINARY}" "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("VRAMSCOPE_BINARY", str(spy))
    snapshot = vramscope.open(write_snapshot(tmp_path / "profile.pkl", [[frame("train")]]))
    with pytest.raises(vramscope.Error, match="needs its token"):
        snapshot.upload(server)

    link = snapshot.upload(server, token=TOKEN, title="--first try", tags=["a", "b"])
    arguments = (tmp_path / "arguments").read_text()
    assert arguments == f"upload {tmp_path}/profile.pkl --title=--first try --tags=a,b\n"
    with urlopen(Request(link, headers={"Authorization": f"Bearer {TOKEN}"})) as page:
        assert "--first try" in page.read().decode()


def test_importing_loads_neither_pytorch_nor_pandas():
    code = f"import sys, vramscope; vramscope.open({str(TRAINING)!r}); print(*sys.modules)"
    assert not {"torch", "pandas", "IPython"} & set(python(code).split())


def test_the_program_of_the_same_wheel_is_found_without_path(tmp_path):
    packages = tmp_path / "lib/python3/site-packages"
    shutil.copytree(ROOT / "python/vramscope", packages / "vramscope")
    (info := packages / "vramscope-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: vramscope\nVersion: 0.1.0\n")
    (info / "RECORD").write_text("../../../bin/vramscope,,\nvramscope/__init__.py,,\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/vramscope").symlink_to(BINARY)
    code = f"import vramscope; print(vramscope.open({str(TRAINING)!r}))"
    assert "Peak" in python(code, PYTHONPATH=str(packages), PATH="", VRAMSCOPE_BINARY="/absent")


def test_without_the_program_it_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("VRAMSCOPE_BINARY", "/absent")
    with pytest.raises(vramscope.Error, match="'/absent', which is no program"):
        vramscope.open(TRAINING)
    monkeypatch.delenv("VRAMSCOPE_BINARY")
    with pytest.raises(vramscope.Error, match="put the program on PATH"):
        vramscope.open(TRAINING)
    (tmp_path / "vramscope").symlink_to(BINARY)
    assert "Peak" in repr(vramscope.open(TRAINING))

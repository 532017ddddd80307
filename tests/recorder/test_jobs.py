"""What a job and its owner notice of the recorder."""

import json
import re
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest
from conftest import BINARY, ROOT


@pytest.fixture
def server(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [BINARY, "--listen", address, "--data-dir", tmp_path / "data", "--token", "secret"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    next(line for line in process.stdout if address in line)
    yield f"http://{address}"
    process.kill()
    process.wait()


def get(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(urllib.request.Request(url, headers={"Authorization": "Bearer secret"})))


def tensors(rows):
    return {
        tuple(row[key] for key in ("category", "model", "module", "name", "shape", "dtype")) for row in rows
    }


def test_tensors_get_names_and_the_job_keeps_its_arguments_output_and_exit_code(jobs):
    script = jobs.script("""
        import copy
        ema = copy.deepcopy(model).requires_grad_(False)
        step(), step()
        print(sys.argv[1:])
        sys.exit(7)
    """)
    out, err = jobs.run([*script, "--steps", "a secret"], [], code=7, PRIVATE="a secret")
    assert out == "['--steps', 'a secret']\n"
    assert jobs.report()["headline"] in err
    assert tensors(jobs.rows()) >= {
        ("parameters", "model", "0", "weight", "1024x256", "float32"),
        ("parameters", "ema", "0", "weight", "1024x256", "float32"),
        ("gradients", "model", "2", "bias.grad", "256", "float32"),
        ("optimizer_state", "model", "2", "exp_avg", "256x1024", "float32"),
        ("inputs", "model", "Sequential", "input", "64x256", "float32"),
        ("activations", "model", "1", "", "64x1024", "float32"),
        ("backward_temporaries", "model", "1", "", "64x1024", "float32"),
    }
    assert "loss.backward()" in [text for _, _, text in jobs.notes()["sources"]]
    assert b"a secret" not in (jobs.folder / "profile.pkl").read_bytes()

    jobs.vramscope("export", "profile.pkl", "--format=pickle", "--blank-paths", "-o", "blank.pkl")
    assert jobs.notes("blank.pkl")["sources"] == []
    assert tensors(jobs.rows("blank.pkl")) == tensors(jobs.rows())


def test_a_workspace_that_each_product_takes_anew_is_one(jobs):
    jobs.run(jobs.script("step(), step()"), [], TORCH_CUBLAS_WORKSPACE_CACHE="0")
    assert {row["category"] for row in jobs.rows() if int(row["size"]) == 32 << 20} == {"workspace"}


def test_a_window_may_end_in_inference_mode_beside_a_lazy_module(jobs):
    script = jobs.script("""
        unused = nn.LazyLinear(8).cuda()
        optimizer.step = torch.inference_mode()(optimizer.step)
        step(), step()
    """)
    _, err = jobs.run(script, ["--steps=1"])
    assert "could not" not in err and jobs.report()["peak_bytes"] > 0


def test_an_interrupted_job_ends_as_one(jobs):
    jobs.run(
        [sys.executable, "-c", "import torch; x = torch.ones(9).cuda(); raise KeyboardInterrupt"], code=-2
    )
    assert jobs.report()["peak_bytes"] == 36


def test_a_window_of_steps_is_written_and_then_nothing_is_left_in_pytorch(jobs):
    script = jobs.script("""
        for _ in range(5):
            step()
        hooks = nn.modules.module._global_forward_hooks
        print(os.path.exists("profile.pkl"), torch._C._len_torch_function_stack(), *hooks)
        print(len(torch.cuda.memory._snapshot()["device_traces"][0]))
    """)
    assert jobs.run(script, ["--skip=2", "--steps=2", "--no-source"])[0] == "True 0\n0\n"
    assert {row["step"] for row in jobs.rows() if row["alloc_event"]} == {"1", "2"}
    assert jobs.notes()["sources"] == []


def test_names_outlast_the_ring(jobs):
    jobs.run(jobs.script("[step() and None for _ in range(30)]"), ["--max-entries=300"])
    older = [row for row in jobs.rows() if not row["alloc_event"]]
    assert jobs.report()["events"] <= 300
    assert ("optimizer_state", "model", "0", "exp_avg_sq", "1024x256", "float32") in tensors(older)


def test_ooms_that_the_job_catches_make_one_file(jobs):
    script = jobs.script("""
        torch.cuda.set_per_process_memory_fraction((400 << 20) / torch.cuda.mem_get_info()[1])
        for _ in range(3):
            try:
                step(100_000)
            except torch.cuda.OutOfMemoryError:
                print("caught", flush=True)
        os._exit(0)
    """)
    out, err = jobs.run(script)
    assert (out.count("caught"), err.count("wrote"), jobs.report()["ooms"]) == (3, 1, 1)
    assert ("inputs", "model", "Sequential", "input", "100000x256", "float32") in tensors(jobs.rows())


def test_a_job_is_written_on_request_and_when_it_is_killed(jobs):
    script = jobs.script("""
        signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, print))
        step()
        print("ready", flush=True)
        time.sleep(200)
    """)
    job = jobs.start(script)
    assert job.stdout.readline() == "ready\n"
    job.send_signal(signal.SIGUSR2)
    next(line for line in job.stderr if "Peak" in line)
    (jobs.folder / "profile.pkl").unlink()
    assert job.poll() is None
    job.terminate()
    jobs.finish(job, code=-signal.SIGTERM)
    assert jobs.report()["peak_categories"]["optimizer_state"] > 0


def test_a_dead_server_neither_ends_the_job_nor_hides_its_error(jobs):
    script = jobs.script("step(), step(); print('went on'); raise ValueError('its own error')")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        options = ["--steps=1", f"--server=http://127.0.0.1:{deaf.getsockname()[1]}"]
        out, err = jobs.run(script, options, code=1)
    assert out == "went on\n" and "the upload failed" in err and err.endswith("ValueError: its own error\n")
    assert jobs.report()["peak_bytes"] > 0


def test_two_ranks_make_one_run_and_their_workers_nothing(jobs, server):
    jobs.script("""
        torch.distributed.init_process_group("gloo")
        for _ in torch.utils.data.DataLoader(range(2), num_workers=1):
            step(64 + 4096 * int(os.environ["RANK"]))
        torch.distributed.destroy_process_group()
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    _, err = jobs.run(
        [*torchrun, "--nproc-per-node=2", "train.py"],
        ["--server", server],
        VRAMSCOPE_TOKEN="secret",
        GLOO_SOCKET_IFNAME="lo",
    )
    assert sorted(file.name for file in jobs.folder.glob("*.pkl")) == [
        "profile.rank0.pkl",
        "profile.rank1.pkl",
    ]
    (run,) = set(re.findall(r"/r/(\w+)", err))
    assert [rank["rank"] for rank in get(f"{server}/api/v1/runs/{run}")["ranks"]] == [0, 1]


def test_record_names_what_existed_before_it(jobs):
    script = jobs.script("""
        import vramscope
        step()
        dataset = torch.zeros(5000, 256, dtype=torch.int16, device=device)
        with vramscope.record("late.pkl"):
            step()
    """)
    jobs.run(script, None, PYTHONPATH=str(ROOT / "python"))
    assert tensors(jobs.rows("late.pkl")) >= {
        ("optimizer_state", "model", "0", "exp_avg", "1024x256", "float32"),
        ("other", "", "", "", "5000x256", "int16"),
    }


def test_weights_that_only_the_optimizer_has_are_master_copies(jobs):
    script = jobs.script("""
        import gc
        del optimizer
        gc.collect()
        model.bfloat16()
        masters = [weight.detach().float() for weight in model.parameters()]
        model(torch.ones(8, 256, dtype=torch.bfloat16, device=device)).sum().backward()
        (optimizer := torch.optim.SGD(masters)).step()
    """)
    jobs.run(script)
    assert ("optimizer_state", "", "", "master weight", "1024x256", "float32") in tensors(jobs.rows())


def test_recorded_updates_make_the_steps_and_the_gpu_is_known(jobs):
    # Neither the update nor `zero_grad` leaves an event here, so the stacks show no end of a step.
    script = jobs.script("""
        optimizer = torch.optim.SGD(model.parameters())
        for batch in range(6):
            model(torch.ones(8, 256, device=device)).sum().backward()
            if batch % 2:
                optimizer.step()
                optimizer.zero_grad(set_to_none=False)
        print(torch.cuda.get_device_name())
    """)
    out, _ = jobs.run(script)
    jobs.vramscope("export", "profile.pkl", "--format=pickle", "-o", "again.pkl")
    for report in map(jobs.report, ["profile.pkl", "again.pkl"]):
        assert (report["steps"], report["gpu"]["name"]) == (3, out.strip())


@pytest.mark.parametrize("launcher", ["accelerate", "multiprocessing"])
def test_other_launchers_give_a_file_for_each_process_that_uses_a_gpu(jobs, launcher):
    (jobs.folder / "spawn.py").write_text(
        "import os, runpy, torch\n"
        "def work(rank):\n"
        "    os.environ.update(RANK=str(rank), WORLD_SIZE='2')\n"
        "    runpy.run_path('train.py')\n"
        "if __name__ == '__main__':\n"
        "    torch.multiprocessing.spawn(work, nprocs=2)\n"
    )
    jobs.script("step()")
    command, files = {
        "accelerate": (["-m", "accelerate.commands.launch", "--num_processes=1", "train.py"], ["profile"]),
        "multiprocessing": (["spawn.py"], ["profile.rank0", "profile.rank1"]),
    }[launcher]
    jobs.run([sys.executable, *command])
    assert sorted(file.stem for file in jobs.folder.glob("*.pkl")) == files
    assert jobs.report(f"{files[0]}.pkl")["peak_categories"]["optimizer_state"] > 0


def test_an_interrupted_module_is_not_taken_to_run_on(jobs):
    script = jobs.script("""
        class Interrupted(nn.Module):
            def forward(self):
                raise KeyboardInterrupt
        batch = torch.ones(8, 256, device=device)
        try:
            Interrupted()()
        except KeyboardInterrupt:
            model(batch), step()
    """)
    jobs.run(script)
    assert "Interrupted" not in {row["module"] for row in jobs.rows()}
    assert "inputs" in {row["category"] for row in jobs.rows()}


def test_a_short_ring_keeps_the_names_of_frozen_weights_and_not_those_of_a_deleted_model(jobs):
    script = jobs.script("""
        import copy
        teacher = copy.deepcopy(model)
        teacher(torch.ones(8, 256, device=device))
        del teacher
        student = copy.deepcopy(model)
        model[0].requires_grad_(False)
        for _ in range(30):
            step()
    """)
    jobs.run(script, ["--max-entries", "300"])
    weights = [
        each for each in jobs.notes()["tensors"] if each.get("shape") == [1024, 256] and "trained" in each
    ]
    assert {(each.get("model"), each["trained"]) for each in weights} == {("model", False), ("student", True)}


def test_an_optimised_input_is_no_master_copy_and_a_key_is_no_name(jobs):
    script = jobs.script("""
        models = {os.environ["SECRET"]: model}
        del model
        image = torch.ones(512, 256, device=device, requires_grad=True)
        optimizer = torch.optim.Adam([image])
        models[os.environ["SECRET"]](image).sum().backward()
        optimizer.step()
    """)
    jobs.run(script, SECRET="hunter2")
    assert ("parameters", "", "", "weight", "512x256", "float32") in tensors(jobs.rows())
    assert b"hunter2" not in (jobs.folder / "profile.pkl").read_bytes()


def test_steps_are_counted_where_backward_updates_the_weights(jobs):
    script = jobs.script("""
        optimizers = {weight: torch.optim.Adam([weight]) for weight in model.parameters()}
        for weight in optimizers:
            weight.register_post_accumulate_grad_hook(lambda weight: optimizers[weight].step())
        for _ in range(6):
            model(torch.ones(8, 256, device=device)).sum().backward()
    """)
    jobs.run(script, ["--skip", "2", "--steps", "2"])
    assert [kind for _, kind in jobs.notes()["devices"][0]["boundaries"]].count("backward") == 2


def test_a_module_that_no_model_lists_counts_for_its_caller(jobs):
    script = jobs.script("""
        helper = nn.Tanh()
        model[1].forward = lambda x: helper(x)
        step(), step()
    """)
    jobs.run(script)
    assert {(row["model"], row["module"]) for row in jobs.rows() if row["op"] == "tanh"} == {("model", "1")}


def test_the_commit_of_the_scripts_checkout_reaches_the_jobs_history(jobs, server) -> None:
    def git(*arguments: str) -> str:
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=jobs.folder, text=True).strip()

    # The job works in another folder, and asks for a file before it has reached its peak.
    script = jobs.script("import vramscope; os.chdir('/'); vramscope.dump(); step()")
    git("init", "--quiet"), git("add", "train.py"), git("commit", "--quiet", "--message=Train")
    options = ["--server", server, "--job", "team/nightly"]
    _, err = jobs.run(script, options, VRAMSCOPE_TOKEN="secret")
    assert f"history: {server}/jobs/team%2Fnightly" in err

    jobs.run(jobs.script("while True: step()"), [*options, "--dry"], VRAMSCOPE_TOKEN="secret")
    commit, points = git("rev-parse", "HEAD"), get(f"{server}/api/v1/jobs/team%2Fnightly")["points"]
    assert [(point["commit"], point["is_dry_run"]) for point in points] == [
        (commit, False),
        (f"{commit}-dirty", True),
    ]


@pytest.mark.parametrize("has_git", [True, False])
def test_record_names_a_job_without_git_or_a_repository(jobs, server, has_git: bool) -> None:
    script = jobs.script(f"""
        import vramscope
        os.environ["PATH"] = os.environ["PATH"] if {has_git} else ""
        with vramscope.record(server="{server}", job="nightly"):
            step()
    """)
    alone = {"PYTHONPATH": str(ROOT / "python"), "GIT_CEILING_DIRECTORIES": str(jobs.folder.parent)}
    _, err = jobs.run(script, None, VRAMSCOPE_TOKEN="secret", **alone)
    assert "fatal" not in err and "could not" not in err
    assert [point["commit"] for point in get(f"{server}/api/v1/jobs/nightly")["points"]] == [None]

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
    out, err = jobs.run([*script, "--steps", "a secret"], ["--operators"], code=7, PRIVATE="a secret")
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
    jobs.run(jobs.script("step(), step()"), ["--operators"], TORCH_CUBLAS_WORKSPACE_CACHE="0")
    assert {row["category"] for row in jobs.rows() if int(row["size"]) == 32 << 20} == {"workspace"}


def test_results_and_peaks_are_those_of_the_job_without_the_recorder(jobs):
    # The numbers come from the CPU, since the stand-in computes none. A dispatch mode would change all three.
    script = jobs.script("""
        table = torch.zeros(4096, 1024, device="cuda", requires_grad=True)
        index = torch.zeros(4096, 1, dtype=torch.long, device="cuda")
        for loss in [lambda: table.gather(1, index).sum(), lambda: (table * 3).sum() + (table * 2).sum()]:
            torch.cuda.reset_peak_memory_stats()
            loss().backward()
            print(torch.cuda.max_memory_allocated())
        print(torch.linalg.svdvals(torch.randn(64, 64)).tolist(), [step().item() for _ in range(5)])
    """)
    plain, recorded = (jobs.run(script, options, DEVICE="cpu")[0] for options in (None, []))
    assert recorded == plain and (jobs.folder / "profile.pkl").exists()


def test_a_window_may_end_in_inference_mode_beside_a_lazy_module(jobs):
    script = jobs.script("""
        unused = nn.LazyLinear(8).cuda()
        optimizer.step = torch.inference_mode()(optimizer.step)
        step(), step()
    """)
    _, err = jobs.run(script, ["--steps=1", "--operators"])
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
        print(os.path.exists("profile.pkl"), torch._C._len_torch_dispatch_stack())
        print(len(torch.cuda.memory._snapshot()["device_traces"][0]))
    """)
    assert jobs.run(script, ["--skip=2", "--steps=2", "--no-source", "--operators"])[0] == "True 0\n0\n"
    assert {row["step"] for row in jobs.rows() if row["alloc_event"]} == {"1", "2"}
    assert jobs.notes()["sources"] == []


def test_names_outlast_the_ring(jobs):
    jobs.run(jobs.script("[step() and None for _ in range(30)]"), ["--max-entries=300"])
    older = [row for row in jobs.rows() if not row["alloc_event"]]
    assert jobs.report()["events"] <= 300
    assert ("optimizer_state", "model", "0", "exp_avg_sq", "1024x256", "float32") in tensors(older)


def test_ooms_that_the_job_catches_make_one_file(jobs):
    script = jobs.script("""
        for _ in range(3):
            try:
                step(100_000)
            except torch.cuda.OutOfMemoryError:
                print("caught", flush=True)
        os._exit(0)
    """)
    out, err = jobs.run(script, STANDIN_MIB="400")
    assert (out.count("caught"), err.count("wrote"), jobs.report()["ooms"]) == (3, 1, 1)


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


@pytest.mark.parametrize("validations", [0, 2])
def test_compiled_code_is_compiled_as_without_the_recorder(jobs, validations):
    script = jobs.script("""
        graphs = []
        backend = lambda graph, _: graphs.append(graph.code) or graph
        model = torch.compile(model, backend=backend, fullgraph=True)
        for _ in range(int(sys.argv[1])):
            with torch.inference_mode():
                model(torch.ones(8, 256, device=device))
            torch.ones(8, device=device).exp()
        step(), step(), step()
        print(graphs)
    """)
    plain, recorded = (
        jobs.run([*script, str(validations)], options)[0] for options in (None, ["--operators"])
    )
    assert recorded == plain and plain.count("def forward") == 1 + bool(validations)
    assert ("optimizer_state", "0", "exp_avg") in {
        (row["category"], row["module"], row["name"]) for row in jobs.rows()
    }


def test_record_names_what_existed_before_it(jobs):
    script = jobs.script("""
        import vramscope
        step()
        with vramscope.record("late.pkl"):
            step()
    """)
    jobs.run(script, None, PYTHONPATH=str(ROOT / "python"))
    assert ("optimizer_state", "model", "0", "exp_avg", "1024x256", "float32") in tensors(
        jobs.rows("late.pkl")
    )

"""Dry runs, of jobs that would do harm, hang or take another path if nothing were done for them."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading

import pytest
from conftest import BINARY

GIB = 1 << 30


def start(jobs, command, *options, **environment):
    (jobs.folder / "tmp").mkdir(exist_ok=True)
    folders = {"XDG_CACHE_HOME": str(jobs.folder / "cache"), "TMPDIR": str(jobs.folder / "tmp")}
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "no_proxy": "*", **folders, **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [BINARY, "run", "--dry", "--time-limit=3", *options, "--", *command],
        cwd=jobs.folder,
        env=environment,
        **pipes,
    )


def dry(jobs, text, *options, code=0, **environment):
    return jobs.finish(start(jobs, jobs.script(text), *options, **environment), code)


def test_an_endless_job_is_ended_and_its_file_is_marked(jobs):
    out, _ = dry(
        jobs, "print(torch.cuda.get_device_capability())\nwhile True: step().item()", "--gpu", "a100-40gb"
    )
    assert "(8, 0)" in out and "It fits in the usable 38.5 GiB of the A100 40 GB." in out
    assert "made-up values" in out and "train.py:" in out and "ended after 5 steps" in out
    report = json.loads(jobs.vramscope("report", "--format=json", "profile.pkl"))
    assert report["devices"][0]["headline"].startswith("Dry run. Peak")
    assert report["dry_run"]["reads"][0]["is_made_up"]
    assert {"0", "2"} <= {row["module"] for row in jobs.rows()}
    assert "This is a dry run" in jobs.vramscope("predict", "profile.pkl")
    assert "B is a dry run" in jobs.vramscope("diff", "profile.pkl", "profile.pkl")
    jobs.vramscope("export", "profile.pkl", "--format=pickle", "-o", "cut.pkl")
    assert "Dry run." in jobs.vramscope("report", "cut.pkl")


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_a_job_that_does_not_fit_runs_its_whole_step(jobs, allocator):
    script = "while True: model(torch.empty(1 << 20, 256, device=device)).sum().backward(); optimizer.step()"
    out, _ = dry(jobs, script, "--capacity", "4GiB", code=3, PYTORCH_CUDA_ALLOC_CONF=allocator)
    assert "It does not fit" in out and "Plan 1:" in out
    report = jobs.report()
    assert report["peak_bytes"] > 12 * GIB and all(finding["kind"] != "oom" for finding in report["findings"])


def test_it_leaves_the_files_as_they_were(jobs):
    kept = {
        "out/last.pt": b"real weights",
        "out/old/a.pt": b"older",
        "out/log.txt": b"one\n",
        "profile.pkl": b"mine",
    }
    for name, content in kept.items():
        (jobs.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (jobs.folder / name).write_bytes(content)
    (jobs.folder / "alias").symlink_to("out")
    command = jobs.script("""
        import shutil, subprocess
        from safetensors.torch import save_file

        shutil.rmtree("out/old")
        for number in range(9):
            step()
            torch.save(model.state_dict(), "alias/last.pt")
            assert torch.load("out/last.pt").keys() == model.state_dict().keys()
            os.makedirs(f"out/step-{number}")
            save_file(model.state_dict(), f"out/step-{number}/model.safetensors")
            subprocess.run("echo two >> out/log.txt; chmod 600 out/log.txt", shell=True, check=True)
            print(sorted(os.listdir("out")), open("out/log.txt").read().split(), flush=True)
    """)

    def state():
        paths = [
            path
            for path in jobs.folder.rglob("*")
            if path.relative_to(jobs.folder).parts[0] not in ("cache", "tmp")
        ]
        return {
            path: (path.lstat().st_mtime_ns, path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in paths
        }

    before = state()
    out, _ = jobs.finish(start(jobs, command))
    assert "['last.pt', 'log.txt', 'step-0', 'step-1'] ['one', 'two', 'two']" in out
    after = state()
    assert after.pop(jobs.folder / "profile.dry.pkl") and after == before
    assert not list((jobs.folder / "tmp").iterdir())


def test_it_reports_to_no_tracker(jobs):
    heard = []

    class Tracker(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.path)
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Tracker) as tracker:
        threading.Thread(target=tracker.serve_forever, daemon=True).start()
        script = f"""
            import contextlib, urllib.request
            while True:
                with contextlib.suppress(OSError):
                    urllib.request.urlopen("http://127.0.0.1:{tracker.server_port}/loss/%f" % step())
        """
        _, err = dry(jobs, script)
        tracker.shutdown()
    assert not heard and f"could not use 127.0.0.1:{tracker.server_port}" in err


def test_values_that_follow_from_the_inputs_are_right(jobs):
    script = """
        import math
        mask = (torch.arange(8, device=device)[None] < torch.tensor([[3], [8]]).cuda()).long()
        assert mask.sum(1).tolist() == [3, 8] and not mask.all() and mask[1].all()
        hidden = torch.empty(2, 8, 64, device=device, requires_grad=True)
        assert hidden[mask.bool()].shape == (11, 64) and torch.zeros(mask.sum(), device=device).shape == (11,)
        assert hidden[0].repeat_interleave(mask[0] * 2, dim=0).shape == (6, 64)
        assert mask.cumsum(1)[1, -1] == 8
        assert torch.ones(1 << 21, dtype=torch.long, device=device).cpu().sum() == 1 << 21
        shifted = torch.tensor([3]).cuda()
        shifted <<= 1
        assert torch.ops.aten.add_.Tensor(shifted, shifted).item() == 12
        assert shifted.resize_(1 << 16).numel() == 1 << 16 and torch.tensor([7]).cuda().item() == 7
        assert torch.isfinite(torch.empty(1 << 26, device=device)).all()
        labels = (torch.arange(8192) % 4).float().cuda()
        assert labels[labels == 1].shape == (2048,)
        scores = model(torch.randn(4096, 256).cuda())[:, :8]
        best, experts = scores.topk(2)
        gates = torch.zeros_like(scores).scatter(1, experts, best.softmax(-1))
        assert (gates > 0).sum() == 2 * 4096
        scaler = torch.amp.GradScaler()
        while True:
            loss = model(torch.randn(4, 256).cuda()).sum()
            assert torch.isfinite(loss) and not loss.isnan() and math.log(loss.item()) < 0
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            assert scaler.get_scale() == 65536
    """
    out, _ = dry(jobs, script, "--gpu", "rtx-4090")
    assert "values that follow from its inputs" in out and "ended after 5 steps" in out


def test_tokens_reach_every_expert_and_generation_runs_to_its_limit(jobs):
    script = """
        import transformers
        sizes = dict(hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=8)
        config = transformers.MixtralConfig(**sizes, num_local_experts=8, eos_token_id=2, pad_token_id=0)
        model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager").cuda()
        tokens = torch.randint(3, 1000, (4, 256)).cuda()
        print(model.eval().generate(tokens[:, :9], max_new_tokens=7).shape)
        model.train().gradient_checkpointing_enable()
        model(tokens, labels=tokens).loss.backward()
    """
    out, _ = dry(jobs, script)
    assert "torch.Size([4, 16])" in out
    rows = [
        int(row["shape"].split("x")[0])
        for row in jobs.rows()
        if row["op"] == "silu" and row["phase"] == "backward"
    ]
    assert len(rows) == 16 and sum(rows) == 2 * 2 * 1024 and max(rows) < 1.5 * min(rows)


def test_cudnn_pinned_memory_workers_and_threads(jobs):
    script = """
        import threading
        layers = nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ConvTranspose2d(32, 8, 2)
        model = nn.Sequential(*layers).cuda()
        rnn = nn.LSTM(33, 64, 2, bidirectional=True, dropout=0.1).cuda()
        optimizer = torch.optim.SGD([*model.parameters(), *rnn.parameters()])
        thread = threading.Thread(target=lambda: print("sum", (torch.arange(5).cuda() * 2).sum().item()))
        thread.start(), thread.join()
        data = torch.zeros(64, 16, 32, 32)
        for images in torch.utils.data.DataLoader(data, 8, num_workers=2, pin_memory=True):
            assert images.is_pinned()
            states = rnn(model(images.cuda(non_blocking=True)).flatten(0, 1))[0].view(2, 4, -1, 64).half()
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.CUDNN_ATTENTION):
                nn.functional.scaled_dot_product_attention(states, states, states).sum().backward()
            optimizer.step()
    """
    out, err = dry(jobs, script)
    assert "sum 20" in out and "contiguous chunk" not in err
    rows = jobs.rows()
    assert {"CudnnBatchNormBackward0", "CudnnRnnBackward0", "ScaledDotProductCudnnAttentionBackward0"} <= {
        row["op"] for row in rows
    }
    workspace = 4 * (8 * 16 * 32 * 32 + 32 * 16 * 9 + 8 * 32 * 32 * 32)
    assert any(row["op"] == "conv2d" and int(row["size"]) == workspace for row in rows)


DISTRIBUTED = """
    import torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    dist.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    names = [None] * dist.get_world_size()
    dist.all_gather_object(names, "rank", group=dist.new_group(backend="gloo"))
    count = torch.ones((), device=device)
    dist.all_reduce(count)
    print("ranks", names.count("rank"), int(count))
    nn.SyncBatchNorm(4).cuda()(torch.zeros(2, 4, 3, device=device))
    model = {wrapper}(model)
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        step()
        dist.barrier()
"""


def test_one_rank_stands_for_a_sharded_job(jobs):
    out, _ = dry(jobs, DISTRIBUTED.format(wrapper="fully_shard"), "--ranks", "64")
    assert "ranks 64 64" in out and "Only rank 0 ran" in out
    assert {"16x256", "4x1024"} <= {row["shape"] for row in jobs.rows() if row["name"] == "exp_avg"}


def test_under_torchrun_only_the_first_rank_runs(jobs):
    jobs.script(DISTRIBUTED.format(wrapper="nn.parallel.DistributedDataParallel"))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=4", "train.py"]
    out, _ = jobs.finish(start(jobs, torchrun))
    assert out.count("ranks 8 8") == 1 and jobs.report()["peak_categories"]["communication"] > 0


def test_cuda_graphs_are_captured(jobs):
    script = """
        graph, batch = torch.cuda.CUDAGraph(), torch.zeros(4096, 256, device=device)
        with torch.cuda.graph(graph):
            model(batch).sum().backward()
        graph.replay()
    """
    dry(jobs, script)
    assert any(row["pool"] for row in jobs.rows())


@pytest.mark.parametrize(
    ("script", "options", "code", "words"),
    [
        (
            "del optimizer\nwhile True: model(torch.zeros(8, 256).cuda()).sum().item()",
            [],
            0,
            "no longer grew",
        ),
        ("x = step()\nwhile x > 0: pass", [], 1, "keeps reading a value"),
        (
            "step()\ntorch.fft.fft(torch.zeros(64).cuda())",
            [],
            1,
            "does not support what the job called. cuFFT",
        ),
        ("step()\nraise ValueError('mine')", [], 1, "ended with code 1 before"),
    ],
)
def test_it_ends_with_an_answer_or_a_reason(jobs, script, options, code, words):
    assert words in "".join(dry(jobs, script, *options, code=code))
    assert (jobs.folder / "profile.pkl").exists() == (code == 0)


def test_a_shell_script_neither_hides_a_failure_nor_ends_at_its_first_job(jobs):
    jobs.script("step(int(sys.argv[1])); sys.exit(int(sys.argv[2]))")
    python = f"{sys.executable} train.py"
    _, err = jobs.finish(start(jobs, ["sh", "-c", f"{python} 8 4 | cat"]), code=1)
    assert "ended with code 4" in err
    jobs.finish(start(jobs, ["sh", "-c", f"{python} 8 0; {python} 65536 0; {python} 16 0"]))
    assert jobs.report()["peak_bytes"] > GIB // 2


def test_a_cpu_build_is_told_what_it_needs(jobs):
    (jobs.folder / "torch").mkdir()
    (jobs.folder / "torch/__init__.py").write_text("__version__ = '2.9.0+cpu'\nclass version: cuda = None")
    _, err = jobs.finish(start(jobs, [sys.executable, "-c", "import torch"]), code=1)
    assert "needs PyTorch's build for CUDA 12 or 13" in err


def test_an_interrupt_leaves_nothing_either(jobs):
    job = start(jobs, ["sh", "-c", "echo saved > last.pt; cat last.pt; exec sleep 600"])
    assert job.stdout.readline() == "saved\n"
    job.send_signal(signal.SIGINT)
    assert "interrupted" in jobs.finish(job, code=1)[1]
    assert not list((jobs.folder / "tmp").iterdir()) and not (jobs.folder / "last.pt").exists()

"""A job computes, allocates, compiles and prints under the recorder as it does without."""

import pytest
from conftest import HAS_GPU

# `show` prints each result, and how much the allocator has handed out and held at most.
SHOW = """
        import hashlib, torch.nn.functional as F
        from torch.utils.checkpoint import checkpoint
        def show(*results):
            stats = torch.cuda.memory_stats()
            print(stats["allocated_bytes.all.allocated"], stats["allocated_bytes.all.peak"], end=" ")
            print([hashlib.md5(str(each.tolist()).encode()).hexdigest() for each in results])
            torch.cuda.reset_peak_memory_stats()
"""
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="the stand-in runs no kernel")


def same_with_and_without(jobs, text, **environment):
    """Gives the standard output."""
    script = jobs.script(SHOW + text)
    plain, recorded = (jobs.run(script, options, **environment) for options in (None, []))
    assert recorded[0] == plain[0]
    assert "could not" not in recorded[1] and recorded[1].count("Warning") == plain[1].count("Warning")
    return plain[0]


def named_share(jobs, category):
    rows = [row for row in jobs.rows() if row["category"] == category]
    named = (row for row in rows if row["module"] and row["shape"])
    return sum(int(row["size"]) for row in named) / sum(int(row["size"]) for row in rows)


# The stand-in computes no numbers, so those come from the CPU.
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_operators_that_have_another_path_under_a_mode_keep_theirs(jobs, device):
    text = """
        class Calls(nn.Module):
            def forward(self, function):
                return function()
        torch.ones(1).cuda()
        table = torch.randn(512, 256, device=device, requires_grad=True)
        index = torch.arange(512, device=device)[:, None] % 256
        for function in [
            lambda: table.gather(1, index),
            lambda: (table * 3).sum() + (table * 2).sum(),
            lambda: model(table.view(8, 64, 256).transpose(0, 1)),
            lambda: checkpoint(model, table, use_reentrant=True),
            lambda: checkpoint(model, table, use_reentrant=False),
            lambda: torch.autograd.grad(model(table).sum(), table, create_graph=True)[0].square(),
            lambda: torch.func.vmap(torch.func.grad(lambda row: model(row).sum()))(table[:4]),
            lambda: table.cpu()[:64, :64].svd()[1].prod(),
            *[lambda: F.softmax(table)] * 2,
        ]:
            Calls()(function).sum().backward()
            show(table.grad)
        show(step(), step())
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, batch_first=True), 2).to(device)
        with torch.no_grad():
            show(nn.Sequential(encoder).eval()(table.view(8, 64, 256)))
    """
    same_with_and_without(jobs, text, DEVICE=device)


def test_hooks_subclasses_and_tracers_see_nothing_of_the_recorder(jobs):
    text = """
        calls = []
        class Counted(torch.Tensor):
            @classmethod
            def __torch_function__(cls, *arguments):
                calls.append(arguments[0].__name__)
                return super().__torch_function__(*arguments)
        batch = torch.ones(8, 256, device=device)
        model[0].weight.register_hook(torch.nan_to_num)
        show(step())
        model(batch.as_subclass(Counted))
        print(calls, len(torch.export.export(model, (batch,), strict=True).graph.nodes))
        if torch.__version__ < "2.10":
            print(torch.jit.trace(model, batch).code)
            scripted = torch.jit.script(nn.Linear(256, 8).to(device))
        step()
    """
    same_with_and_without(jobs, text)
    assert named_share(jobs, "parameters") == 1


@pytest.mark.parametrize("options", [[], ["--steps", "2"]])
def test_the_jobs_own_history_and_counters_are_shared(jobs, options):
    script = jobs.script("""
        torch.cuda.memory._record_memory_history()
        step()
        torch.cuda.reset_accumulated_memory_stats()
        step(), step()
        assert len(torch.cuda.memory._snapshot()["device_traces"][0]) > 100
        torch.cuda.memory._record_memory_history(enabled=None)
    """)
    jobs.run(script, options)
    assert jobs.report()["steps"] == (2 if options else 3)
    assert named_share(jobs, "optimizer_state") == 1


def test_the_jobs_own_modes_and_metadata_stay(jobs):
    text = """
        with torch.device("cuda"):
            model(torch.ones(8, 256))
        print(torch.ones(1).device)
        torch.set_default_device("cuda")
        step()
        torch.set_default_device(None)
        print(torch.ones(1).device, torch._C._len_torch_function_stack())
        print(torch.fx.symbolic_trace(model).code)
        if hasattr(torch.cuda.memory, "_set_memory_metadata"):
            loss = model(torch.ones(8, 256, device=device)).sum()
            loss.register_hook(lambda _: torch.cuda.memory._set_memory_metadata("mine"))
            loss.backward()
            print("has metadata")
    """
    has_metadata = "has metadata" in same_with_and_without(jobs, text)
    assert {row["metadata"] for row in jobs.rows()} == ({"", "mine"} if has_metadata else {""})


@pytest.mark.parametrize("validations", [0, 2])
def test_compiled_code_is_compiled_alike_and_the_rest_keeps_its_names(jobs, validations):
    text = """
        graphs = []
        backend = lambda graph, _: graphs.append(graph.code) or graph
        head = nn.Linear(256, 300).to(device)
        model = nn.Sequential(torch.compile(model, backend=backend, fullgraph=True), head)
        for _ in range(int(os.environ["VALIDATIONS"])):
            with torch.inference_mode():
                model(torch.ones(8, 256, device=device))
        show(step(), step(), step())
        print(graphs)
    """
    assert same_with_and_without(jobs, text, VALIDATIONS=str(validations)).count("def forward") == 1 + bool(
        validations
    )
    assert ("activations", "1", "64x300") in {
        (row["category"], row["module"], row["shape"]) for row in jobs.rows()
    }


@needs_gpu
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(jobs, mode):
    text = f"""
        model = torch.compile(model, mode="{mode}")
        optimizer.step = torch.compile(optimizer.step)
        for _ in range(4):
            print(step().item())
        print(torch._dynamo.utils.counters["stats"], torch._dynamo.utils.counters["graph_break"].total())
    """
    same_with_and_without(jobs, text)
    assert named_share(jobs, "parameters") == 1


@needs_gpu
def test_a_captured_graph(jobs):
    text = """
        optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
        batch, graph = torch.randn(64, 256, device=device), torch.cuda.CUDAGraph()
        def train():
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.cuda.stream(torch.cuda.Stream()):
            train()
        with torch.cuda.graph(graph):
            train()
        graph.replay()
        show(model[0].weight)
    """
    same_with_and_without(jobs, text)
    assert named_share(jobs, "activations") > 0.99


@needs_gpu
@pytest.mark.parametrize("wrap", ["nn.parallel.DistributedDataParallel", "fsdp.fully_shard"])
def test_nccl(jobs, wrap):
    text = f"""
        from torch.distributed import fsdp
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        model = {wrap}(model)
        optimizer = torch.optim.AdamW(model.parameters())
        show(step(), step(), step())
        torch.distributed.destroy_process_group()
    """
    same_with_and_without(jobs, text, NCCL_SOCKET_IFNAME="lo")
    assert named_share(jobs, "activations") > 0.99 and jobs.notes()["devices"][0]["outside_bytes"] > 100 << 20

"""What a waiting worker holds of its card, and what `berth doctor` says that others hold."""

import contextlib
import json
import time

import torch
from bert_base import require_card
from harness import berth
from processes import Cluster

GIB = 1 << 30


def doctor():
    print(said := berth("doctor", "--json").stdout)
    return {f"{f['device']} {f['check']}".strip(): f for f in json.loads(said)["findings"]}


def test_a_worker_starts_in_seconds_and_holds_nothing_of_the_card(tmp_path, device):
    def free_bytes():
        return 0 if device == "cpu" else torch.cuda.mem_get_info(device)[0]

    before = free_bytes()
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        cluster.start_server()
        start = time.monotonic()
        worker = cluster.start_worker("worker", device)
        print(
            f"measured: a worker checks {device} and registers in {time.monotonic() - start:.1f} s"
        )
        assert "WARNING" not in worker.err.read_text()
        assert not worker.children()
        # The smallest of contexts takes about twice this.
        assert before - free_bytes() < 50 << 20


def test_memory_that_this_process_holds_is_noticed(device):
    require_card(device)
    held = torch.ones(2 * GIB, dtype=torch.uint8, device=device)
    finding = doctor()[f"{device} memory"]
    print(f"measured: with {held.numel() // GIB} GiB held, the doctor says: {finding['detail']}")
    assert finding["verdict"] == "warning"

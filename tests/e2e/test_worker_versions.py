"""A worker that is upgraded before or after its server waits for it."""

from concurrent.futures import ThreadPoolExecutor

from gangs import on_one_core
from processes import DEVICE, assert_same_result, wait_for
from rpc import Calls, berth_version, grpc, worker_api

OTHER_VERSION = "0.0.1"


class DoctoringRelay(grpc.GenericRpcHandler):
    """Passes a worker's calls on to the server, at first with another version in them."""

    def __init__(self, cluster):
        self.version, self.refusals = OTHER_VERSION, 0
        self.channel = Calls(cluster.address).channel
        server = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        cluster.stack.callback(server.stop, None)

    def service(self, call):
        def doctor(request):
            if not call.method.endswith("/RegisterWorker"):
                return request
            registration = worker_api.RegisterWorkerRequest.FromString(request)
            registration.worker.version = self.version
            return registration.SerializeToString()

        def pass_on(requests, context):
            onward = self.channel.stream_stream(call.method)
            try:
                yield from onward(map(doctor, requests), metadata=call.invocation_metadata)
            except grpc.RpcError as error:
                self.refusals += 1
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(pass_on)


def test_a_worker_of_another_version_waits(cluster, quick_job, quick_result):
    cluster.start_server()
    relay = DoctoringRelay(cluster)
    flags = ("--server", relay.address, "--state-dir", cluster.folder / "a", "--devices", DEVICE)
    worker = cluster.start("worker", *flags, launcher=on_one_core())
    job_id = cluster.submit(quick_job)
    wait_for(lambda: relay.refusals >= 3 or worker.process.poll() is not None)
    assert worker.process.poll() is None and cluster.listing("workers") == []
    (complaint,) = [line for line in worker.err.read_text().splitlines() if OTHER_VERSION in line]
    assert berth_version() in complaint

    relay.version = berth_version()
    assert_same_result(cluster.result(job_id), quick_result)

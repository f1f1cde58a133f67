"""The API's messages, made easier to write and to print."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from berth.errors import BerthError
from berth.keys import is_list, plain, text_of, texts_of
from berth.v1 import api_pb2, job_pb2


class State(int):
    """Equal to one of JobState's numbers and to its name, as which it prints."""

    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return other == self.name if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def name(self) -> str:
        return api_pb2.JobState.Name(self).removeprefix("JOB_STATE_")

    def __repr__(self) -> str:
        return self.name


class Described:
    """Has the fields of its protobuf `message`, and prints as the command shows it."""

    def __init__(self, message: Message, description: str) -> None:
        self.message = message
        self._description = description

    def __getattr__(self, name: str) -> Any:
        if name == "message" or name.startswith("__"):  # As while it is being unpickled.
            raise AttributeError(name)
        return getattr(self.message, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.message.DESCRIPTOR.fields_by_name]

    def __eq__(self, other: object) -> bool:
        return self.message == (other.message if isinstance(other, Described) else other)

    def __repr__(self) -> str:
        return self._description


class Job(Described):
    """A job on a server. api.proto has its fields."""

    message: api_pb2.Job
    id: str

    @property
    def state(self) -> State:
        return State(self.message.state)


class Plan(Described):
    """How a job would run, or why it would not. plan.proto has its fields."""

    fits: bool
    precision: str
    steps: int
    predicted_step_seconds: float
    refusal: str


def field_value(spec: Message, key: str, value: object) -> object:
    takes_list = is_list(getattr(spec, key))
    if spec.DESCRIPTOR.fields_by_name[key].type == FieldDescriptor.TYPE_STRING:
        return texts_of(key, value) if takes_list else text_of(key, value)
    value = plain(value)
    return [value] if takes_list and not is_list(value) else value


class StandsForJobSpec(type):
    """A message's class cannot be derived from, so this passes for it."""

    def __call__(cls, **keys: object) -> job_pb2.JobSpec:
        spec = job_pb2.JobSpec()
        for key, value in keys.items():
            if key not in spec.DESCRIPTOR.fields_by_name:
                raise BerthError(f"a job has no key {key!r}")
            if value is None:
                continue
            fields: dict[str, Any] = {key: field_value(spec, key, value)}
            try:
                spec.MergeFrom(job_pb2.JobSpec(**fields))
            except (TypeError, ValueError) as error:
                raise BerthError(f"{key} cannot be {value!r:.80}: {error}") from None
        return spec

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, job_pb2.JobSpec)

    def __getattr__(cls, name: str) -> Any:
        return getattr(job_pb2.JobSpec, name)


class JobSpec(metaclass=StandsForJobSpec):
    """Makes the protobuf message of a job's keys, from paths, numbers and lists as they come."""

    def __init__(self, **keys: object) -> None: ...

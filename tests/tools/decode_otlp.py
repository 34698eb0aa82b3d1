"""Prints the requests in the named files as JSON lines. It runs on the Python that has OpenTelemetry's decoder."""
import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

for name in sys.argv[1:]:
    request = ExportProfilesServiceRequest.FromString(Path(name).read_bytes())
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "it has fields that the protocol lacks"
    print(json.dumps(MessageToDict(request, preserving_proto_field_name=True)))

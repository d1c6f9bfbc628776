"""ONNX Runtime's exceptions. Frit raises `Error` for every cause."""

from frit import Error

DeviceReset = EngineError = EPFail = Fail = RuntimeException = Error
InvalidArgument = InvalidGraph = InvalidProtobuf = NoModel = NoSuchFile = NotFound = Error
ModelLoadCanceled = ModelLoaded = ModelRequiresCompilation = NotImplemented = Error

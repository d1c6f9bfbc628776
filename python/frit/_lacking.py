"""What ONNX Runtime has and Frit lacks, each with what to do instead."""

from collections.abc import Callable
from typing import Any, NoReturn

from frit._native import Error

CHOOSING_PROVIDERS = "a session's providers= or device= chooses the processor or a GPU"
DENSE_ONLY = "tensors are dense"

_NAMES = {
    "frit.compile stores compiled models": "ModelCompiler ModelPackage ModelPackageComponentContext"
    " ModelPackageContext ModelPackageOptions ModelPackageWriteMode OrtCompileApiFlags"
    " OrtEpContextData OrtEpContextDataBuffer OrtExternalInitializerInfo",
    CHOOSING_PROVIDERS: "OrtDeviceMemoryType OrtDeviceVendorId OrtEpDevice OrtHardwareDevice"
    " OrtExecutionProviderDevicePolicy OrtHardwareDeviceType OrtMemoryInfoDeviceType get_ep_devices"
    " register_execution_provider_library unregister_execution_provider_library",
    DENSE_ONLY: "OrtSparseFormat SparseTensor",
    "feed the adapter's weights as inputs": "AdapterFormat LoraAdapter",
    "a session's plan() shows what runs each node": "OrtEpAssignedNode OrtEpAssignedSubgraph",
    "`run` takes stream=": "OrtSyncStream",
    "a session's io_binding() gives an IOBinding": "SessionIOBinding",
    "OrtValue.update_inplace copies a tensor": "copy_tensors",
    "give each random operator the attribute `seed`": "set_seed",
    "frit.__version__ and frit.registry() describe this build": "cuda_version get_build_info"
    " has_collective_ops package_name print_debug_info version",
    "ONNX Runtime's own tools write models that Frit runs": "datasets quantization tools"
    " transformers",
}
_REMEDIES = {name: remedy for remedy, names in _NAMES.items() for name in names.split()}


def _complaint(name: str, remedy: str) -> str:
    return f"Frit lacks ONNX Runtime's {name}; {remedy}"


class Lacking(Error, AttributeError):
    """So that a program can still ask `hasattr`."""

    def __init__(self, name: str, remedy: str | None = None) -> None:
        super().__init__(_complaint(name, remedy) if remedy else name)


def module_attribute(name: str) -> NoReturn:
    if name in _REMEDIES:
        raise Lacking(name, _REMEDIES[name])
    raise AttributeError(f"module 'frit' has no attribute '{name}'")


class refused:
    """A method that raises an error when it is called."""

    def __init__(self, remedy: str) -> None:
        self._remedy = remedy

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"{owner.__name__}.{name}"

    def __get__(self, *_: object) -> Callable[..., NoReturn]:
        return self._refuse

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Error(_complaint(self._name, self._remedy))

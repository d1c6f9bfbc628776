"""ONNX Runtime's exception for a bad input. Frit raises `Error` for every cause."""

from frit import Error

InvalidArgument = Error

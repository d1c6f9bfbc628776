"""Uses a package that was written for ONNX Runtime, with another module in its place.

python clients.py ENGINE CLIENT RESULTS.npz [ARGUMENT...]

ENGINE is onnxruntime, frit, or runtime for a .frit file on libfrit-runtime.
"""

import importlib
import sys

import numpy as np


def speak(voice_file):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(voice_file)
    text = "Hello. The glass is ground to a powder, and then it is melted again."

    def sentences(config):
        return [chunk.audio_float_array for chunk in voice.synthesize(text, config)]

    short, long = sentences(SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return {"short": short, "long": long, "noisy": sentences(SynthesisConfig())[1]}


def detect_speech(audio_file, rate):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, audio = load_silero_vad(onnx=True), torch.from_numpy(np.load(audio_file))
    spans = get_speech_timestamps(audio, model, sampling_rate=int(rate))
    batch = torch.stack([audio, audio.flip(0), audio / 8])
    return {
        "spans": [(span["start"], span["end"]) for span in spans],
        "probabilities": model.audio_forward(batch, int(rate)),
    }


def embed(folder):
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=folder)
    texts = ["A cat sleeps.", "The kitten is having a nap in the sun.", "Interest rates rose."]
    return {"batch": list(model.embed(texts)), "query": list(model.query_embed("cat"))}


if __name__ == "__main__":
    engine, client, results, *arguments = sys.argv[1:]
    module = importlib.import_module("frit" if engine == "runtime" else engine)
    if engine == "runtime":
        module.InferenceSession = importlib.import_module("runtime_alone").DeployedSession
    sys.modules["onnxruntime"] = module
    np.savez(results, **globals()[client](*arguments))

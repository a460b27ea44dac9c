"""The server that serving.py compares with: FastAPI and eager PyTorch, with no encryption.

Usage: python benchmarks/plain_server.py MODEL_DIR PORT async|threads|tuned
"""

import asyncio
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import timm
import torch
import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from PIL import Image

folder, port, style = sys.argv[1:]
layout = torch.channels_last if style == "tuned" else torch.contiguous_format
model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().to(memory_format=layout)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
cores = ThreadPoolExecutor(os.process_cpu_count(), initializer=torch.set_num_threads, initargs=[1])
app = FastAPI()


@torch.inference_mode()
def score(content):
    images = transform(Image.open(io.BytesIO(content)).convert("RGB"))[None]
    return model(images.to(memory_format=layout)).softmax(1)[0].tolist()


@app.post("/predict")
async def predict(request: Request):
    content = await request.body()
    if style == "async":
        return score(content)
    if style == "threads":
        return await run_in_threadpool(score, content)
    return await asyncio.wrap_future(cores.submit(score, content))


uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")

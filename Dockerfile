# One image for the operator, the hub, the aggregator, the silo agent, serving and fedctl.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS requirements
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# The layers below depend on these lists alone, so a new version of fedsilo reuses them.
RUN grep -E '^torch(vision)?==' constraints.txt > /torch.txt \
 && python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
    < pyproject.toml > /requirements.txt

FROM ${BASE_IMAGE} AS wheel
ARG PIP_EXTRA_INDEX_URL
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM ${BASE_IMAGE}
# Empty takes torch from pip's own index, which has the CUDA build. That build also runs on a CPU.
# Name PyTorch's CPU index for a smaller image, or its index for another CUDA version.
ARG TORCH_INDEX_URL
ARG PIP_EXTRA_INDEX_URL

# torch is most of the image. In a layer of its own, it is not pulled again when another pin moves.
COPY --from=requirements /torch.txt /opt/fedsilo/
RUN pip install --no-cache-dir ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} \
    --requirement /opt/fedsilo/torch.txt

COPY --from=requirements /requirements.txt /source/constraints.txt /opt/fedsilo/
RUN pip install --no-cache-dir --constraint /opt/fedsilo/constraints.txt \
    --requirement /opt/fedsilo/requirements.txt

COPY --from=wheel /wheel /opt/fedsilo/
RUN pip install --no-cache-dir --no-index /opt/fedsilo/*.whl \
 && install -d -m 700 -o 65532 -g 65532 /var/lib/fedsilo

# Every cache is under /tmp, so the root may be read-only. torch asks for the user's name.
ENV HOME=/tmp \
    XDG_CACHE_HOME=/tmp/cache \
    HF_HOME=/tmp/cache/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    ORT_DISABLE_TELEMETRY=1 \
    PYTHONUNBUFFERED=1 \
    USER=fedsilo
USER 65532:65532
CMD ["fedctl", "--help"]

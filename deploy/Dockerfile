# From the repository's root: docker build -f deploy/Dockerfile -t turnwatch:0.1.0 .
# Not the slim image: Faust has no wheel for ARM, and its source wants a compiler.
FROM python:3.11.15-bookworm AS build
# Empty takes torch's default build, which brings CUDA and several gigabytes.
ARG TORCH_BACKEND=cpu
ARG EXTRAS=torch
RUN pip install --no-cache-dir uv==0.14.0 && python -m venv --without-pip /opt/turnwatch
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/uv \
    uv pip install --python /opt/turnwatch/bin/python --compile-bytecode --link-mode copy \
        --constraint constraints.txt ${TORCH_BACKEND:+--torch-backend $TORCH_BACKEND} \
        ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11.15-slim-bookworm
ARG TORCH_BACKEND=cpu
# Triton, which torch's CUDA build uses for some operations, compiles C at run time.
RUN [ "$TORCH_BACKEND" = cpu ] || { apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*; }
RUN useradd --uid 10001 --home-dir /data turnwatch && install -d -o turnwatch -m 700 /data
COPY --from=build /opt/turnwatch /opt/turnwatch
ENV PATH=/opt/turnwatch/bin:$PATH PYTHONUNBUFFERED=1 TURNWATCH_HOST=0.0.0.0 TRITON_CACHE_DIR=/tmp/triton
USER 10001
WORKDIR /data
EXPOSE 8400
ENTRYPOINT ["turnwatch"]
CMD ["serve"]

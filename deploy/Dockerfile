# berth's Debian package, installed on Debian 12. From the repository's root:
#
#   docker build -f deploy/Dockerfile --build-arg VARIANT=cuda13 -t berth:0.5.0-cuda13 .
#
# VARIANT is cpu, cuda12 or cuda13. docs/install.md says more.
ARG VARIANT=cpu

FROM docker.io/library/debian:12-slim AS base

# NVIDIA's images lend only their files. Ubuntu 22.04's run on Debian 12, whose glibc is newer.
FROM base AS toolkit-cpu
FROM docker.io/nvidia/cuda:12.9.1-devel-ubuntu22.04 AS toolkit-cuda12
FROM docker.io/nvidia/cuda:13.0.2-devel-ubuntu22.04 AS toolkit-cuda13

# Of the toolkit and NCCL, a running berth needs three libraries. For the CPU both folders are empty.
# Trivy takes the stage for an image with no tag.
#trivy:ignore:DS-0001
FROM toolkit-${VARIANT} AS toolkit
ARG VARIANT
RUN mkdir /for-building /for-running \
    && if [ "$VARIANT" != cpu ]; then \
         cp -a /usr/local/cuda/. /for-building \
         && cp -a /usr/include/nccl.h /for-building/include/ \
         && cp -a /usr/lib/*/libnccl.so* /for-building/lib64/ \
         && cp -a /for-building/lib64/libcublasLt.so.* /for-building/lib64/libnccl.so.* \
           /for-building/lib64/libnvrtc.so.* /for-building/lib64/libnvrtc-builtins.so.* /for-running; \
       fi

FROM base AS tools
WORKDIR /src
# Apart from the sources, so that changing them does not install the packages again.
COPY scripts/common.sh scripts/setup scripts/
RUN scripts/setup

# NVIDIA's images for these toolkits have a cuDNN that is too old for berth, so it comes from their wheel.
FROM tools AS cudnn
ARG VARIANT
COPY deploy/cudnn.txt .
RUN mkdir -p /wheel/nvidia/cudnn/include /wheel/nvidia/cudnn/lib /licence \
    && if [ "$VARIANT" != cpu ]; then \
         grep "^nvidia-cudnn-cu${VARIANT#cuda}==" cudnn.txt >wanted.txt \
         && python3 -m pip install --no-cache-dir --no-deps --upgrade --target /wheel \
           --require-hashes --requirement wanted.txt \
         && cp /wheel/*.dist-info/licenses/License.txt /licence/LICENSE.cudnn; \
       fi

# The verbs libraries, libfabric and NCCL's plugin for EFA. For the CPU the folder is empty.
FROM tools AS rdma
ARG VARIANT
COPY deploy/build-rdma .
RUN --mount=type=bind,from=toolkit,source=/for-building,target=/usr/local/cuda \
    mkdir /opt/rdma \
    && if [ "$VARIANT" != cpu ]; then \
         apt-get update \
         && apt-get install -y --no-install-recommends automake git libhwloc-dev libnl-3-dev \
           libnl-route-3-dev libtool make \
         && ./build-rdma /opt/rdma; \
       fi

FROM tools AS build
COPY --from=toolkit /for-building /usr/local/cuda
COPY --from=cudnn /wheel/nvidia/cudnn/include /usr/local/include
COPY --from=cudnn /wheel/nvidia/cudnn/lib /usr/local/lib
COPY . .
ARG VARIANT
# Such as "80;90". Empty means every card that the toolkit knows.
ARG CUDA_ARCHITECTURES=""
RUN --mount=type=cache,target=/root/.cache/ccache \
    if [ "$VARIANT" = cpu ]; then \
      scripts/package --deb -DBERTH_CUDA_MODULE=OFF; \
    else \
      scripts/package --deb -DBERTH_CUDA_MAJOR="${VARIANT#cuda}" \
        -DBERTH_CUDA_ARCHITECTURES="$CUDA_ARCHITECTURES" \
      && test -f build/libberth_nccl.so && test -f build/libberth_cudnn.so; \
    fi

FROM base
LABEL org.opencontainers.image.title="berth" \
      org.opencontainers.image.description="Fine-tunes BERT and GPT-2 models on the devices you have" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=toolkit /for-running /usr/local/lib
COPY --from=cudnn /wheel/nvidia/cudnn/lib /usr/local/lib
COPY --from=cudnn /licence /usr/local/share/doc/cudnn
COPY --from=rdma /opt/rdma /opt/rdma
# The loader must find that libibverbs before Debian's, which Gloo brings. Through the marked copy
# of setpriv, a user other than root can take up IPC_LOCK in a container that was granted it.
RUN --mount=type=bind,from=build,source=/src/build,target=/mnt \
    apt-get update \
    && apt-get install -y --no-install-recommends /mnt/berth_*.deb libcap2-bin libhwloc15 \
    && rm -rf /var/lib/apt/lists/* \
    && install -D /usr/bin/setpriv /usr/local/libexec/setpriv \
    && setcap cap_ipc_lock=p /usr/local/libexec/setpriv \
    && echo /opt/rdma/lib >/etc/ld.so.conf.d/00-rdma.conf \
    && ldconfig \
    && groupadd --gid 10001 berth \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/berth --create-home berth
# NVIDIA's container runtime brings the driver. NVIDIA_VISIBLE_DEVICES is left to it, since "all"
# here would show every card to a container that asked for none.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE only mounts the driver here, and leaves the loader's cache as it is.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV PATH=$PATH:/opt/rdma/bin
USER 10001:10001
WORKDIR /var/lib/berth
EXPOSE 7411 9411
# What is healthy depends on the command. compose.yaml and the Helm chart ask /readyz.
HEALTHCHECK NONE
ENTRYPOINT ["berth"]
CMD ["--help"]

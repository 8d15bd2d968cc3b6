FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir "/source[confluent,registry]" \
    && useradd --create-home --uid 10001 nbstream
# The kernels go beside the package, so that a container starts at once under any user id.
RUN nbstream compile
USER 10001
ENTRYPOINT ["nbstream"]

FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir "/source[confluent,registry]" && useradd --create-home --uid 10001 nbstream
USER 10001
# Compiles the kernels into the user's cache, so that a container starts at once.
RUN nbstream demo > /dev/null
ENTRYPOINT ["nbstream"]

FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/siruos \
    && /opt/siruos/bin/pip install --no-cache-dir -c constraints.txt '.[registry]'

FROM python:3.13-slim
COPY --from=build /opt/siruos /opt/siruos
ENV PATH=/opt/siruos/bin:$PATH
RUN useradd --create-home --uid 10001 siruos
USER 10001
WORKDIR /home/siruos
# Compiles the default learner, so that a container on the same kind of CPU starts at once.
RUN siruos evaluate shuttle --limit 2000
ENTRYPOINT ["siruos"]
CMD ["--help"]

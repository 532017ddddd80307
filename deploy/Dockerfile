# From the repository's root:
#   docker build -f deploy/Dockerfile -t vramscope .
#   docker run -d --name vramscope -p 7878:7878 -v vramscope:/data vramscope
#   docker exec vramscope cat /data/token

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The certificates are for S3 over https.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/vramscope /usr/local/bin/
RUN useradd --system --uid 10001 vramscope && install -d -o vramscope /data
USER vramscope
ENV VRAMSCOPE_LISTEN=0.0.0.0:7878 VRAMSCOPE_DATA_DIR=/data
VOLUME /data
EXPOSE 7878
ENTRYPOINT ["vramscope"]

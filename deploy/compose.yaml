# SCATTERD_TOKEN=... docker compose -f deploy/compose.yaml up
services:
  scatterd:
    image: scatterd
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      SCATTERD_TOKEN: ${SCATTERD_TOKEN:?choose a token}
      SCATTERD_DURABILITY: ${SCATTERD_DURABILITY:-sync}
    ports:
      - "127.0.0.1:8470:8470"
    volumes:
      - data:/data # needs four times the size of the tensors, and one more for each export under way
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # The daemon's grace period, and then time to write the snapshot.
    stop_grace_period: 2m

volumes:
  data: {}

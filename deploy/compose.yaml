# SCATTERD_TOKEN=... docker compose -f deploy/compose.yaml up
# A leader on port 8470, and on 8471 a follower that serves look-ups from its own copy.
x-daemon: &daemon
  image: scatterd
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # The daemon's grace period, and then time to write the snapshot.
  stop_grace_period: 2m

services:
  scatterd:
    <<: *daemon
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

  follower:
    <<: *daemon
    pull_policy: never # the leader builds it
    depends_on: [scatterd]
    environment:
      SCATTERD_TOKEN: ${SCATTERD_TOKEN:?choose a token}
      SCATTERD_FOLLOW: http://scatterd:8470
      SCATTERD_FOLLOW_AS: follower # so that `scatterctl standby follower` can make it the standby
      SCATTERD_FOLLOW_TOKEN_FILE: /dev/shm/token
    # The token for the leader has to be in a file, and this one is only in memory.
    entrypoint:
      - sh
      - -c
      - umask 077 && printenv SCATTERD_TOKEN >"$$SCATTERD_FOLLOW_TOKEN_FILE" && exec scatterd
    ports:
      - "127.0.0.1:8471:8470"
    volumes:
      - copy:/data

volumes:
  data: {}
  copy: {}

# Empty, so that no token is ever checked in and applying this again keeps yours. The pods wait for:
#   kubectl -n scatterd patch secret scatterd-token -p "{\"stringData\":{\"token\":\"$TOKEN\"}}"
apiVersion: v1
kind: Secret
metadata:
  name: scatterd-token
type: Opaque

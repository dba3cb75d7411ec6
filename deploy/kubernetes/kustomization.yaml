# kubectl apply -k deploy/kubernetes, then set the token as token.yaml says.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scatterd
resources:
  - namespace.yaml
  - token.yaml
  - shards.yaml
  - followers.yaml
  - stateless.yaml
images:
  # Add newName, with the registry that you pushed the image to.
  - name: scatterd
    newTag: 0.3.0

// Package cluster runs attempts (see package attempts) as a Kubernetes Job, for "ws try --kube". It has no scheduler or
// server of its own: it needs only kubectl, and a registry that both this machine and the pods can reach.
//
// # Invariants
//
//   - A Record in the state directory names the Job, from before the Job is created until every attempt is collected.
//     So if ws is killed, any later ws can go on collecting.
//   - A pod is held to the run's policy, and the run is refused if Kubernetes can't enforce that policy (confine.go).
//   - No command runs until the push of its result has been proved (prove.go).
//   - The image has no hidden file, and the run is refused if it would send an uncommitted credential (secrets.go).
//   - A pod's result is as hostile as any artifact. It is added to its fork at most once, and only if the fork has not
//     changed since the Job began.
//
// # Example
//
// The user asks for three attempts on the workspace "fix".
//
//  1. Submit forks the workspace as fix-1, fix-2 and fix-3, and saves a Record. It pushes an image that adds ws and the
//     workspace's view to the user's image (image.go, snapshot.go), and creates the Job.
//  2. In each pod, ws is the first process, and enters through Serve. The task container runs the command over a copy
//     of the view, and writes what changed as an artifact. The push container pushes that artifact (pod.go).
//  3. Record.Collect polls the Job, and pulls each artifact into its fork as the next step. It then deletes the Job and
//     the Record.
package cluster

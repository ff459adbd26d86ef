// Package artifact reads and writes artifacts, the form in which a workspace leaves a machine. docs/artifact.md
// specifies the format.
//
// An artifact is an OCI artifact, kept in a registry or in a tar file. It has a manifest, a Summary that lists the
// workspace's steps, and one compressed blob for each step that changed something. A blob is a sequence of Records:
// lines of JSON, some of which are followed by content. A long history has its older blobs joined in bundles.
//
// # Invariants
//
//   - Whatever is read is treated as hostile. This package checks digests, size limits and syntax, and refuses any path
//     that leaves the project or enters a git directory. Package handoff judges what the records mean for a project.
//   - The same records always give the same blob, so a registry is sent only the steps that it lacks.
//
// # Example
//
// A workspace has one step, which added a.txt. The sender calls Builder.Blob, adds a Record of the kind File, and
// writes the content of a.txt after it. The sender puts the blob's digest into a Step of a Summary, and calls
// Builder.Finish, and then WriteFile or Push. The receiver calls OpenFile or OpenRemote, and then Read for each Step.
package artifact

// Package mounts builds the files that a sandbox's commands see, and looks after the overlays while the commands run.
// Apart from CoverSockets and Mend, it runs in init, the sandbox's first process, inside the sandbox's mount namespace.
//
//   - The view is the whole tree that commands see: the host's, read-only, with a sandbox.Spec's mounts on top.
//   - An overlay shows lower layers, which it never changes, and sends all writes to an upper directory. The last lower
//     layer is usually the real directory.
//   - A mask is a small lower layer in memory. It hides paths, and holds stand-ins and mount points.
//   - To copy up is to rebuild a lower layer's directory in the upper directory, so that it can be renamed.
//   - Notes are files beside the sandbox's control socket, from which sealing learns what an upper directory can't
//     tell.
//
// # Invariants
//
//   - Every mount is read-only and without devices, except for the overlays, the Spec's mounts of the kind Bind, and
//     the sandbox's own /proc, /dev and /run.
//   - Every source is opened before anything is mounted, so no file of a workspace can take a source's place.
//   - Building the view writes nothing to an upper directory, where it would count as a change of the task's.
//   - At each moment of a copy-up, one complete copy of the directory exists, and a note says which.
//
// # Example
//
// A Spec has an Overlay on /home/me that hides .ssh. Build opens the real home and the upper directory, makes a mask
// with a whiteout for .ssh, and mounts a fresh /proc, /dev and /run. It then mounts the overlay at /home/me, with the
// mask above the real home, and makes the rest read-only.
//
// The task now runs "mv src lib". The kernel would refuse, as src is in a lower layer. But init hears of the call
// first, and calls BeforeRename, which links the files of src into a spare directory, removes src, and gives the spare
// its name. The task's rename then succeeds. If init is killed halfway, Mend finishes or drops the copy.
package mounts

// Package carry takes what a workspace does to a repository to another clone of it, for ws push and ws pull.
//
// Carry and Packer take that from a workspace's entries, in terms that hold in any clone.
// An Arrival checks it, and makes entries of it again.
package carry

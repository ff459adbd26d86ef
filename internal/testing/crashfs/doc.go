// Package crashfs is an in-memory fsx.FS for tests. It can fail at any
// operation, and show what a kill or a power cut there would leave.
//
// A kill keeps everything, synced or not. A power cut keeps what was synced and
// a seeded random part of the rest, within these rules, which are all that the
// journal and transactions may assume of a disk:
//
//   - Syncing a file stores its content and metadata, but not its name. Syncing
//     a directory stores its entries and metadata, but not what they name.
//   - A creation, removal or rename is stored wholly or not at all. They are
//     stored in any order, except that those of one name keep theirs, and that a
//     directory is emptied before it is removed.
//   - A file's writes are stored in order. The last may be cut short, and the
//     file may be padded with zeros to a size that it had later. Of what was
//     appended, any page may be zeros while later ones are stored.
//   - Content, metadata and names are stored independently of each other.
//
// Permissions are those of an owner without privileges, whoever runs the test.
// Reading is always allowed, as fsx.Disk arranges.
package crashfs

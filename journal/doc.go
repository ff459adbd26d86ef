// Package journal is a project's append-only log. It is both the write-ahead
// log that makes an apply atomic and the audit trail.
//
// A log is a directory of numbered segments. The last is open; the others are
// closed, signed and compressed:
//
//	00000001.log.gz  00000002.log.gz  00000003.log
//
// A segment holds one record a line:
//
//	crc SP {"v":2,"seq":7,"prev":"…","time":"…","type":"step","data":{…},"synced":512} LF
//
// crc is the CRC-32C of the JSON in eight hex digits, v the format version, seq
// counts from 1 without gaps, and prev is the SHA-256 of the line before, which
// chains the records across segments. synced is how many bytes of the segment were
// known to be durable when the record was written; it is optional.
//
// The log gives meaning to two types. A "snapshot" holds the caller's state at
// that point, so that opening reads only from the latest one; every segment but
// the first starts with one. A "signature" holds an Ed25519 signature of its
// own prev, and so of all that came before.
//
// A crash can leave the last line unfinished. And since unsynced pages reach the
// disk in any order, it can leave zeros with whole records after them. Both are a
// torn tail, and are cut. Zeros are damage instead if a later record says that
// they had been synced, or does not say; so is any altered line. Damage is reported.
//
// A Log does no locking: callers keep others out between Open and Close, and
// writers out between OpenReadOnly and Close.
package journal

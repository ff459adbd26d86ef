// Package journal is a project's append-only log. It is both the write-ahead log that makes an apply atomic, and the
// audit trail.
//
// A record is one entry of the log, and a segment is one file of records. The log is a directory of numbered segments.
// The last segment is open for appending. The others are closed, which means signed and compressed:
//
//	00000001.log.gz  00000002.log.gz  00000003.log
//
// A segment holds one record on each line:
//
//	crc SP {"v":3,"seq":7,"prev":"…","time":"…","type":"step","data":{…},"synced":512} LF
//
// crc is the CRC-32C of the JSON, in eight hex digits. v is the version of the format. prev is the SHA-256 of the line
// before. synced, which is optional, is how many bytes of the segment were known to be durable when the record was
// written.
//
// The caller chooses the types of records, except for two. A summary record, stored under the type "snapshot", holds
// the caller's whole state, so that opening the log replays only the records from the latest summary on. A "signature"
// record holds an Ed25519 signature of its own prev, and so of all the records before it.
//
// # Invariants
//
//   - seq counts from 1 without gaps, and prev chains the records across segments. So a record can't be altered or
//     removed unnoticed, except at the log's end.
//   - Every segment but the first starts with a summary record, so old segments can be deleted. Every closed segment
//     ends with a signature.
//   - A record that Commit or Sync has made durable is never dropped, except by Expire or Repair.
//   - A Log does no locking. The caller keeps all others out while a Log is open for writing, and keeps writers out
//     while one is open for reading.
//
// # After a crash
//
// A crash can leave the last line unfinished. Unsynced pages reach the disk in any order, so it can also leave zeros
// with whole records after them. Either is a torn tail, which Open cuts off. Anything that a crash can't explain is
// damage, which Open reports: an altered line, or zeros before a record that says that they had been synced, or that
// has no synced field.
//
// For example, record 7 is committed and ends at byte 512. Records 8 and 9 are appended, each with "synced":512, and
// the power fails. The disk has record 9, but zeros in the place of record 8. The zeros lie beyond byte 512, so Open
// saves a copy of the segment, and cuts the log after record 7. Zeros within record 7 would be damage.
package journal

package store

// Stamp differs whenever a record has been added. It takes no lock, and costs much less than Current.
type Stamp struct {
	segment     string
	size, mtime int64
}

// Stamp returns the present one.
func (s *Store) Stamp() (stamp Stamp) {
	segments, _ := s.list(s.journalDir()) // whoever reads the journal says why not
	for _, segment := range segments {
		stamp.segment = segment.Name
		stamp.size += segment.Size
		stamp.mtime = max(stamp.mtime, segment.Mtime)
	}
	return stamp
}

// MountFile returns the file that says where a workspace is mounted. Its server holds a lock on it.
func (s *Store) MountFile(workspace string) string { return s.dir + "/mounts/" + workspace }

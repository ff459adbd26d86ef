package jj

import "testing"

func operation(description string) []byte {
	metadata := append([]byte{0x38, 1, 0x1a, byte(len(description))}, description...)
	return append([]byte{0x0a, 2, 'i', 'd', 0x1a, byte(len(metadata))}, metadata...)
}

func TestOnlyWholeAutomaticOperationsCount(t *testing.T) {
	snapshot := operation("snapshot working copy")
	if !IsAutomatic(snapshot) {
		t.Error("a snapshot is automatic")
	}
	if IsAutomatic(operation("describe commit 1234")) {
		t.Error("a description is work")
	}
	for end := range snapshot {
		if IsAutomatic(snapshot[:end]) {
			t.Errorf("the first %d bytes of one pass for a snapshot", end)
		}
	}
}

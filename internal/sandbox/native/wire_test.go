//go:build linux

package native

import (
	"reflect"
	"testing"

	"golang.org/x/sys/unix"
)

func TestEachMessageKeepsItsType(t *testing.T) {
	for _, sent := range messageTypes {
		if got := unmarshal(marshal(nil, sent)); reflect.TypeOf(got) != reflect.TypeOf(sent) {
			t.Errorf("a %T arrived as a %T", sent, got)
		}
	}
}

// Without a reply, the client would take the closed connection for a sandbox that is ending.
func TestInitRepliesToAnotherVersion(t *testing.T) {
	pair, _ := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	defer unix.Close(pair[0])
	if _, err := unix.Write(pair[0], []byte{0, 0, 0, 2, protocol + 1, 0}); err != nil {
		t.Fatal(err)
	}
	new(initProcess).serve(newWire(pair[1]), false)
	if r, _, err := receiveAnswer(newWire(pair[0])); r.Failure != errProtocol.Error() {
		t.Errorf("got %v", err)
	}
}

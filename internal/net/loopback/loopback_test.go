package loopback

import (
	"fmt"
	"testing"
)

// tables has, in order: 127.0.0.1:80, 0.0.0.0:22, 127.0.0.53:53, 192.0.2.1:81, a connection, [::]:22 and
// [::ffff:127.0.0.1]:90.
const tables = `  sl  local_address rem_address   st
   0: 0100007F:0050 00000000:0000 0A
   1: 00000000:0016 00000000:0000 0A
   2: 3500007F:0035 00000000:0000 0A
   3: 010200C0:0051 00000000:0000 0A
   4: 0100007F:9000 0100007F:0050 01
   0: 00000000000000000000000000000000:0016 00000000000000000000000000000000:0000 0A
   1: 0000000000000000FFFF00000100007F:005A 00000000000000000000000000000000:0000 0A
`

func TestServersIn(t *testing.T) {
	for hasIPv6, want := range map[bool]string{
		false: "[127.0.0.1:22 127.0.0.53:53 127.0.0.1:80 127.0.0.1:90]",
		true:  "[127.0.0.1:22 [::1]:22 127.0.0.53:53 127.0.0.1:80 127.0.0.1:90]",
	} {
		if got := fmt.Sprint(serversIn(tables, hasIPv6)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

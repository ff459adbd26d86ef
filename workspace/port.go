package workspace

import "github.com/ws/ws/internal/net/publish"

// Port leads from a TCP port on the host's loopback to one that a task listens on.
type Port struct {
	Host int `json:"host_port"`
	Task int `json:"port"`
}

// ParsePort reads [HOSTPORT:]PORT, as --publish takes it.
func ParsePort(spec string) (Port, error) {
	port, err := publish.Parse(spec)
	return Port(port), err
}

// String gives HOSTPORT:PORT.
func (p Port) String() string { return publish.Port(p).String() }

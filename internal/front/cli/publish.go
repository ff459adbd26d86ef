package cli

import (
	"strings"

	"github.com/ws/ws/workspace"
)

// ports reads --publish.
func (c *call) ports() (ports []workspace.Port, _ error) {
	for _, spec := range c.flags.StringSlice("publish") {
		port, err := workspace.ParsePort(spec)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// portsCell is a task's ports in the table of ws ps.
func portsCell(ports []workspace.Port) string {
	if len(ports) == 0 {
		return "-"
	}
	var specs []string
	for _, port := range ports {
		specs = append(specs, port.String())
	}
	return strings.Join(specs, ",")
}

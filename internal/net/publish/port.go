// Package publish makes a task's servers reachable on the host's loopback, for --publish.
//
// [Open] takes the host's ports before the task starts, so a port that is in use stops the run at once. No port is ever
// opened beyond loopback. With --publish 8080:3000, for example, Open listens on port 8080 of 127.0.0.1 and ::1.
// [Relay.Serve] then joins each connection there to a connection that the caller's [Dialer] makes to port 3000 inside
// the sandbox.
package publish

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fault"
)

// Port pairs a port on the host's loopback with the port that the task listens on.
type Port struct{ Host, Task int }

// AnyPort, as a Port's Host, asks for a port that is free.
const AnyPort = 0

// String returns HOSTPORT:PORT, as Parse reads it.
func (p Port) String() string { return fmt.Sprintf("%d:%d", p.Host, p.Task) }

const example = "give PORT or HOSTPORT:PORT, from 1 to 65535, as in: --publish 8080:3000; 0:3000 picks a free one"

// Parse reads [HOSTPORT:]PORT.
func Parse(spec string) (Port, error) {
	host, task, hasBoth := strings.Cut(spec, ":")
	if !hasBoth {
		task = host
	}
	if strings.Contains(task, ":") || strings.Contains(host, ".") || host == "localhost" {
		return Port{}, fault.New(fault.Usage, "can't publish %q: it takes no address, and is always on loopback", spec).
			Next(example)
	}
	port := Port{Host: number(host), Task: number(task)}
	if !port.valid() {
		return Port{}, fault.New(fault.Usage, "can't publish %q: it is not a TCP port", spec).Next(example)
	}
	return port, nil
}

// number returns -1, which is no port, for anything but digits.
func number(digits string) int {
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return -1
	}
	return int(n)
}

func (p Port) valid() bool {
	return p.Host >= 0 && p.Task >= 1 && max(p.Host, p.Task) <= math.MaxUint16
}

// Distinct returns ports without repeats. It fails if a number is not a TCP port, or if one host port would lead to two
// ports of the task's.
func Distinct(ports []Port) (distinct []Port, _ error) {
	byHost := map[int]Port{}
	for _, port := range ports {
		earlier, seen := byHost[port.Host]
		switch {
		case !port.valid():
			return nil, fault.New(fault.Usage, "can't publish %s: it is not a TCP port", port).Next(example)
		case slices.Contains(distinct, port):
		case !seen || port.Host == AnyPort:
			byHost[port.Host] = port
			distinct = append(distinct, port)
		default:
			return nil, fault.New(fault.Usage, "can't publish both %s and %s: they have the same host port",
				earlier, port).
				Next("give each a host port of its own")
		}
	}
	return distinct, nil
}

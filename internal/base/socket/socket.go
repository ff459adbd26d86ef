// Package socket reaches Unix sockets whose paths may be too long for an address.
package socket

import (
	"net"
	"os"

	"github.com/ws/ws/internal/base/fsx"
)

// A socket's path may be too long for an address, so these reach it through its directory's descriptor.

func addressIn(dir *os.File, path string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fsx.FdPath(int(dir.Fd())) + "/" + fsx.Base(path)}
}

func Dial(path string) (*net.UnixConn, error) {
	dir, err := os.Open(fsx.Parent(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return net.DialUnix("unix", nil, addressIn(dir, path))
}

// Listen replaces any socket that is at path. Closing the listener leaves its own there.
func Listen(path string) (net.Listener, error) {
	dir, err := os.Open(fsx.Parent(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	_ = fsx.Disk.Remove(path) // if it stays, listening fails
	listener, err := net.ListenUnix("unix", addressIn(dir, path))
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then the address means something else
	return listener, nil
}

//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"
)

// watchFiles is the command "watch-files DIR LOG", which watches DIR as an editor would. It creates LOG once the watch
// is set, adds a line such as "create NAME" for each event, and ends when DIR is unmounted.
func watchFiles() {
	kinds := map[uint32]string{unix.IN_CREATE: "create", unix.IN_MODIFY: "modify", unix.IN_DELETE: "delete"}
	fd, err := unix.InotifyInit1(0)
	if err == nil {
		_, err = unix.InotifyAddWatch(fd, os.Args[1], unix.IN_CREATE|unix.IN_MODIFY|unix.IN_DELETE)
	}
	if err != nil {
		log.Fatal(err)
	}
	heard, err := os.Create(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	events := bufio.NewReader(os.NewFile(uintptr(fd), "inotify"))
	for {
		var e struct{ Watch, Mask, Cookie, Len uint32 }
		if err := binary.Read(events, binary.NativeEndian, &e); err != nil {
			log.Fatal(err)
		}
		if e.Mask&(unix.IN_UNMOUNT|unix.IN_IGNORED) != 0 {
			return
		}
		name, _ := events.Peek(int(e.Len)) // the kernel returns whole events
		fmt.Fprintf(heard, "%s %s\n", kinds[e.Mask&^unix.IN_ISDIR], bytes.TrimRight(name, "\x00"))
		_, _ = events.Discard(len(name))
	}
}

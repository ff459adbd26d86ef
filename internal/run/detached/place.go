//go:build linux

package detached

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/sandbox/terminal"
	"github.com/ws/ws/internal/state/project"
)

const (
	// longestFile is the size limit of each of a command's two output files.
	longestFile = 4 << 20
	// mostEnded is how many ended commands keep their output when a new command starts.
	mostEnded = 7
	// dropped overwrites the start of output.old once older output has been deleted, so that a reader knows.
	dropped = "ws: earlier output was dropped\n"
)

// place is the directory of one detached command, as its holder writes to it.
type place struct {
	number int
	dir    *os.Root // not a path, since the workspace's folder can move
	output *os.File
	size   int
}

// newPlace makes the directory for a new command among a workspace's terminals, and listens on its socket. It deletes
// the directories of the oldest commands that have ended.
func newPlace(terminals, command string) (*place, net.Listener, error) {
	if err := os.MkdirAll(terminals, 0o700); err != nil {
		return nil, nil, err
	}
	// Until its socket listens, a new command looks like one that has ended. The lock keeps another holder from
	// deleting the new directory in that time, or from taking the same number.
	lock, err := fsx.OpenLock(terminals + "/lock")
	if err == nil {
		err = lock.Wait(context.Background(), fsx.Exclusive, func() error { return nil })
	}
	if err != nil {
		return nil, nil, err
	}
	defer lock.Release()
	p := &place{number: 1}
	earlier := list(terminals)
	if len(earlier) > 0 {
		p.number = earlier[len(earlier)-1].Number + 1
	}
	ended := slices.DeleteFunc(earlier, func(c Command) bool { return c.Running })
	for _, old := range ended[:max(len(ended)-mostEnded, 0)] {
		_ = os.RemoveAll(dirOf(terminals, old.Number)) // the next command tries again
	}
	dir := dirOf(terminals, p.number)
	if err := p.create(dir, command); err != nil {
		return nil, nil, err
	}
	listener, err := socket.Listen(dir + "/socket")
	return p, listener, err
}

func dirOf(terminals string, number int) string { return terminals + "/" + strconv.Itoa(number) }

func (p *place) create(dir, command string) (err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	p.dir, err = os.OpenRoot(dir)
	if err != nil {
		return err
	}
	p.output, err = p.dir.OpenFile("output", os.O_WRONLY|os.O_CREATE, 0o600)
	return errors.Join(err, p.dir.WriteFile("command", []byte(command), 0o600))
}

// write keeps some output. If the disk is full, that output is lost, and the command goes on.
func (p *place) write(output []byte) {
	if p.size+len(output) > longestFile && p.rotate() != nil {
		return
	}
	n, _ := p.output.Write(output)
	p.size += n
}

// rotate makes the present file of output the old one, and starts another.
func (p *place) rotate() error {
	next, err := p.dir.OpenFile("output.new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err := p.dir.Stat("output.old"); err == nil {
		_, _ = p.output.WriteAt([]byte(dropped), 0) // the output is still of use without that line
	}
	p.output.Close()
	p.output = next
	p.size = 0
	return errors.Join(p.dir.Rename("output", "output.old"), p.dir.Rename("output.new", "output"))
}

// Command describes a detached command. workspace.Detached explains the fields.
type Command struct {
	Number  int
	Line    string
	Running bool
}

// List returns the workspace's detached commands that are running or have their output kept, oldest first.
func List(w project.Workspace) []Command { return list(w.Folder().Terminals()) }

func list(terminals string) (commands []Command) {
	entries, _ := os.ReadDir(terminals) // most workspaces have none
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		dir := dirOf(terminals, number)
		line, _ := os.ReadFile(dir + "/command") // the holder may be about to write it
		conn, err := socket.Dial(dir + "/socket")
		if err == nil {
			conn.Close()
		}
		commands = append(commands, Command{Number: number, Line: string(line), Running: err == nil})
	}
	slices.SortFunc(commands, func(a, b Command) int { return a.Number - b.Number })
	return commands
}

// Output writes what the workspace's detached commands have printed, and reports whether there are any. If there are
// several, a line before the output of each names the command.
func Output(w project.Workspace, to io.Writer) (found bool, _ error) {
	commands := List(w)
	for _, c := range commands {
		output, err := readOutput(dirOf(w.Folder().Terminals(), c.Number))
		if err != nil {
			return true, err
		}
		if len(commands) > 1 {
			output = bytes.TrimSuffix(output, []byte("\n"))
			output = fmt.Appendf(nil, "ws: command %d: %s\n%s\n", c.Number, c.Line, output)
		}
		if _, err := to.Write(output); err != nil {
			return true, err
		}
	}
	return len(commands) > 0, nil
}

// readOutput returns the output that is kept in a command's directory.
func readOutput(dir string) ([]byte, error) {
	for {
		before := fsx.Probe(dir + "/output.old")
		old, oldErr := os.ReadFile(dir + "/output.old")
		latest, latestErr := os.ReadFile(dir + "/output")
		for _, err := range []error{oldErr, latestErr} {
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		// If the files were rotated meanwhile, the two parts may not fit together.
		if fsx.Probe(dir+"/output.old").Ino == before.Ino {
			// After a kill, ws resets the command's terminal. That is no output of the command's.
			return plainLines(bytes.ReplaceAll(append(old, latest...), []byte(terminal.ScreenReset), nil)), nil
		}
	}
}

// plainLines takes out the carriage return that a terminal puts before each newline.
func plainLines(output []byte) []byte { return bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n")) }

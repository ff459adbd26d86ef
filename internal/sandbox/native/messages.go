package native

import (
	"time"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/terminal"
)

// protocol is the first byte of each message. A newer ws may meet an older one's sandbox, so protocol must change
// with the tag or the fields of a request or a reply. Orders, and what init sends to gVisor, go to the same program.
const protocol = 7

// messageTypes has a value of each type that can be sent. A type's index is its tag, the second byte of a message.
var messageTypes = []any{
	orders{}, reply{}, guestStart{}, socketAnswer{},
	joinRequest{}, runRequest{}, terminal.Note{}, signalRequest{}, stopRequest{}, killRequest{}, terminateRequest{},
	retireRequest{}, pauseRequest{}, resumeRequest{}, findGitRequest{}, usageRequest{}, countersRequest{},
	overlayRequest{}, refreshRequest{}, socketRequest{}, forwardRequest{}, portsRequest{},
	openFilesRequest{}, announceRequest{}, releaseRequest{}, censusRequest{}, fifosRequest{}, haltRequest{},
	wakeRequest{}, lockRequest{},
}

// orders are the first message to init. Three descriptors come with them: the listening control socket, the lock that
// init is to keep open, and the directory of the control socket. Any more are from Sandbox.Hold, and stay open too.
type orders struct {
	sandbox.Spec
	Guest *guestOrders // nil unless commands are to run under gVisor
	User  int          // the client's user id outside the sandbox
}

// These are the requests, which a client sends to init. Most stand for one method of sandbox.Sandbox. A client also
// sends a terminal.Note, for the terminal of its own command. initProcess.serve handles them all.
type (
	// joinRequest keeps the sandbox open for a command to come. A sandbox that is ending does not reply.
	joinRequest struct{}
	// runRequest starts the client's command. The three standard streams come with it.
	runRequest struct {
		Command *sandbox.Command
		Umask   int
		OwnTTY  bool // the command's input is a pseudo-terminal that was made for it
	}
	// signalRequest passes a signal on to the client's command.
	signalRequest struct{ Signal int }
	// stopRequest kills the client's command and its descendants.
	stopRequest struct{ Reason string }
	// killRequest kills every process in the sandbox.
	killRequest struct{ Reason string }
	// terminateRequest sends every process SIGTERM, and kills those that are left after Grace.
	terminateRequest struct {
		Reason string
		Grace  time.Duration
	}
	// retireRequest ends a warm sandbox that has no command.
	retireRequest struct{}
	// pauseRequest stops every process, until the same client sends a resumeRequest or is gone.
	pauseRequest  struct{ OnlyIfIdle bool }
	resumeRequest struct{}
	// findGitRequest asks whether a git is at work in the sandbox.
	findGitRequest struct{}
	// usageRequest asks what the sandbox is using now.
	usageRequest struct{}
	// countersRequest brings init the descriptors from cgroup.Group.Counters.
	countersRequest struct{}
	// overlayRequest asks for a descriptor of the overlay at Path.
	overlayRequest struct{ Path string }
	// refreshRequest makes the overlays look the real files up again, apart from the overlays at the paths in Except.
	refreshRequest struct{ Except []string }
	// socketRequest asks for a TCP socket in the sandbox's network. Init replies on the descriptor that comes with it.
	socketRequest struct{ Family int }
	// forwardRequest makes init listen at one more address.
	forwardRequest struct{ Address sandbox.Address }
	// portsRequest asks for the ports that the clients have published.
	portsRequest struct{}
	// openFilesRequest asks which files the paused commands under gVisor have open.
	openFilesRequest struct{}
	// announceRequest wakes the commands that watch Paths, which the client has changed.
	announceRequest struct{ Paths []string }
	// releaseRequest has gVisor close what it holds in Dirs. Init adds Held, the paths of those files, for the keeper.
	releaseRequest struct{ Dirs, Held []string }
)

// reply is the one type of message that init sends to a client: the answer to a request, or news of its command.
type reply struct {
	Event     event
	Failure   string // why the request was not carried out
	Mount     string // the path whose mount was refused, if that is the Failure
	Gaps      sandbox.Gaps
	RunsGit   bool
	IsGuest   bool // commands run under gVisor
	Result    sandbox.Result
	Published []sandbox.Port
	Open      *sandbox.OpenFiles
}

// event says what a reply is about.
type event int

const (
	answered         event = iota // the orders, or a request
	started                       // the command is starting, and its listening sockets come with the reply
	portForwarded                 // one more listening socket comes with the reply
	suspended                     // the command has stopped, as after Ctrl-Z
	exited                        // the command has ended, as Result says
	running                       // the command's program has been found and executed
	terminalReturned              // a shell in the sandbox has given the terminal back, for the client to take
)

// guestStart is init's first message to a guest init. After it, init sends a signalRequest, a terminateRequest, a
// stopRequest or a socketAnswer. A guest init answers with reports.
type guestStart struct {
	Request     runRequest
	Guest       guestOrders
	SwitchUsers bool   // see sandbox.Spec
	IsTerminal  []bool // for each standard stream
	Offset      int64  // the position in the input, if that is a file, since gVisor keeps its own
}

// socketAnswer is what the client answered when a guest wrote to its sandbox.Command.Socket.
type socketAnswer struct{ Text string }

// Init asks the keeper these questions, which it answers with a keeperReport of the same Number. Init also passes on
// each releaseRequest.
type (
	// censusRequest asks what the commands' processes are doing. Replaced lists the files that gVisor has open, and
	// whose real files the user has replaced or deleted.
	censusRequest struct {
		Number   int
		Replaced []string
	}
	// haltRequest has the keeper stop every other process, for good.
	haltRequest struct{ Number int }
	// wakeRequest has the keeper raise events for a path. IsGuarded means that init keeps the path from being deleted.
	wakeRequest struct {
		Number    int
		Path      string
		IsGuarded bool
	}
	// lockRequest has the keeper copy a file up if the file is locked, and keep that lock in force.
	lockRequest struct {
		Number int
		Path   string
	}
	// fifosRequest asks for the FIFOs in some directories.
	fifosRequest struct {
		Number int
		Dirs   []string
	}
)

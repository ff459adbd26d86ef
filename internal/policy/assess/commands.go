package assess

import (
	"path"
	"slices"
	"strings"
)

const (
	shells       = " sh bash dash zsh ksh ash fish "
	interpreters = " python python2 python3 perl ruby node php lua deno bun "
	downloaders  = " curl wget fetch aria2c "
	decoders     = " base64 base32 xxd openssl gunzip zcat rev "
	senders      = " nc ncat netcat socat ssh scp sftp rsync ftp telnet "
	privileged   = " sudo doas su pkexec runuser chroot nsenter "
	wrappers     = " env command builtin exec nice nohup time timeout xargs stdbuf ionice setsid " +
		"watch busybox " + privileged
	harmless = ` ls cat echo printf pwd cd true false test [ : head tail wc grep egrep fgrep rg ag sort uniq
	cut tr diff cmp comm file stat du df date which type whoami id uname basename dirname realpath readlink seq
	sleep tree jq nl tac paste column od hexdump sha1sum sha256sum md5sum ps read set unset shift exit return wait
	break continue mktemp gofmt printenv hostname nproc yes expr base64 less more `
	writers = " mkdir touch cp mv ln tee chmod chown chgrp truncate rmdir install "
)

// risky lists the commands by their effect. Commands are separated by commas, and each is a program followed by the
// words that must be among its arguments.
var risky = []struct {
	level    Level
	effect   string
	commands string
}{
	{High, "can destroy a disk", "mkfs,mke2fs,mkswap,fdisk,sfdisk,parted,wipefs,blkdiscard,shred"},
	{High, "changes the system",
		"shutdown,reboot,poweroff,halt,mount,umount,insmod,modprobe,iptables,nft,useradd,userdel,passwd," +
			"crontab,setcap,chattr"},
	{High, "publishes, which can't be undone",
		"npm publish,npm unpublish,yarn publish,pnpm publish,cargo publish,twine upload,gem push," +
			"poetry publish,uv publish,docker push,podman push,gh release,mvn deploy"},
	{High, "changes live systems, which can't be undone",
		"terraform apply,terraform destroy,tofu apply,tofu destroy,pulumi up,pulumi destroy,kubectl apply," +
			"kubectl delete,helm install,helm upgrade,helm uninstall,ansible-playbook,fly deploy,vercel," +
			"netlify deploy,serverless deploy,cdk deploy,gcloud deploy,gcloud delete,az delete,aws rm,aws rb," +
			"gh delete,dropdb"},
	{High, "reads stored credentials", "gh auth token,git credential,secret-tool,pass show,gpg --export-secret-keys"},
	{Medium, "pushes, which can't be undone", "git push"},
	{Medium, "throws work away",
		"git reset --hard,git clean,git checkout --,git restore,git stash drop,git stash clear,git branch -D," +
			"git filter-branch"},
	{Medium, "installs packages, which run code of their own",
		"npm install,npm i,npm ci,npx,yarn add,yarn install,pnpm add,pnpm install,pip install,pip3 install," +
			"cargo install,go install,gem install,apt install,apt-get install"},
	{Medium, "ends other processes", "kill,pkill,killall"},
}

// unwrap returns the command that a wrapper such as env or sudo runs; nil if argv is no wrapper.
func unwrap(argv []string) []string {
	name := path.Base(argv[0])
	if !in(name, wrappers) || (name == "command" && slices.Contains(argv, "-v")) {
		return nil
	}
	for argv = argv[1:]; len(argv) > 0; argv = argv[1:] {
		takesValue := in(argv[0], "-u -g -n -I -P -s -k -C") && len(argv) > 1 && name != "command"
		if takesValue {
			argv = argv[1:]
		} else if !belongsToWrapper(argv[0]) {
			break
		}
	}
	return argv
}

// belongsToWrapper reports whether a word is a flag, a number or a setting, and so not the command.
func belongsToWrapper(word string) bool {
	if word == "" {
		return false
	}
	isNumber := word[0] >= '0' && word[0] <= '9'
	return word[0] == '-' || isNumber || strings.Contains(word, "=")
}

// redirectsEnv reports whether an argument of env changes which program runs.
func redirectsEnv(arg string) bool {
	return strings.HasPrefix(arg, "-S") || strings.Contains(arg, "PATH=") || strings.HasPrefix(arg, "LD_")
}

func (r *reader) command(argv []string) {
	if !r.spend(cost(argv)) {
		return
	}
	name := path.Base(argv[0])
	args := argv[1:]
	if !in(name, "echo printf") {
		for _, arg := range args {
			r.touches(arg)
		}
	}
	if in(name, privileged) {
		r.note(High, "%s runs with other rights", name)
	}
	if inner := unwrap(argv); len(inner) > 0 {
		wrapperArgs := args[:len(args)-len(inner)]
		if name == "env" && slices.ContainsFunc(wrapperArgs, redirectsEnv) {
			r.note(Medium, "env changes which program runs")
		}
		r.command(inner)
		return
	}
	r.program(argv)
}

// program judges a command that wraps no other.
func (r *reader) program(argv []string) {
	name := path.Base(argv[0])
	args := argv[1:]
	known := r.byTable(name, args)
	elsewhere := strings.Contains(argv[0], "/") && !in(path.Dir(argv[0]), "/bin /usr/bin /usr/local/bin")
	scriptFlag := slices.IndexFunc(args, func(arg string) bool { return isFlag(arg, 'c', "") })
	switch {
	case strings.Contains(argv[0], unknown):
		r.note(Medium, "a command's name is only known when it runs")
	case in(name, shells) && scriptFlag >= 0 && scriptFlag+1 < len(args):
		r.script(args[scriptFlag+1])
	case name == "eval":
		r.note(Medium, "eval runs text as code")
		r.script(strings.Join(args, " "))
	case r.downloaded && (elsewhere || in(name, shells+interpreters+" source .")):
		r.note(High, "it downloads something and then runs a script")
	case elsewhere:
		r.note(Medium, "what %s does can't be seen from here", argv[0])
	default:
		understood := r.byProgram(name, args)
		familiar := known || r.functions[name] || in(name, harmless+wrappers)
		if !understood && !familiar {
			r.note(Medium, "what %s does can't be seen from here", name)
		}
	}
}

// byTable notes each entry of risky that a command matches, and reports whether there was one.
func (r *reader) byTable(name string, args []string) (matched bool) {
	name, _, _ = strings.Cut(name, ".") // mkfs.ext4
	for _, kind := range risky {
		for command := range strings.SplitSeq(kind.commands, ",") {
			words := strings.Fields(command)
			if words[0] == name && containsAll(args, words[1:]) {
				r.note(kind.level, "%s %s", command, kind.effect)
				matched = true
			}
		}
	}
	return matched
}

func containsAll(args, words []string) bool {
	for _, word := range words {
		if !slices.Contains(args, word) {
			return false
		}
	}
	return true
}

func hasFlag(args []string, letter byte, long string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return isFlag(arg, letter, long) })
}

// isFlag reports whether arg is the long flag, or a group of short ones that has the letter.
func isFlag(arg string, letter byte, long string) bool {
	if long != "" && strings.HasPrefix(arg, long) {
		return true
	}
	isShort := len(arg) > 1 && arg[0] == '-' && arg[1] != '-'
	return isShort && strings.IndexByte(arg, letter) > 0
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// byProgram judges the programs whose harm depends on their arguments.
func (r *reader) byProgram(name string, args []string) (understood bool) {
	switch {
	case name == "rm", name == "find" && slices.Contains(args, "-delete"):
		r.deleter(name, args)
	case name == "find":
		r.find(args)
	case name == "dd":
		r.dd(args)
	case in(name, writers):
		r.writer(name, operands(args))
	case in(name, downloaders+senders):
		r.networker(name, args)
	case name == "git":
		return r.git(args)
	case name == "sed":
		return isPlainSed(args)
	default:
		return false
	}
	return true
}

func (r *reader) deleter(name string, args []string) {
	r.note(Medium, "%s deletes files", name)
	recursive := name == "find" || hasFlag(args, 'r', "--recursive") || hasFlag(args, 'R', "")
	if !recursive {
		return
	}
	for _, target := range operands(args) {
		wholeProject := name == "rm" && in(path.Clean(target), ". * .git")
		if wholeProject || leaves(target) {
			r.note(High, "it deletes all of %s", target)
		}
	}
}

func (r *reader) find(args []string) {
	at := slices.IndexFunc(args, func(arg string) bool { return in(arg, "-exec -execdir -ok -okdir") })
	if at >= 0 && at+1 < len(args) {
		r.command(args[at+1:])
	}
}

func (r *reader) dd(args []string) {
	r.note(Medium, "dd overwrites files")
	for _, arg := range args {
		if target, ok := strings.CutPrefix(arg, "of="); ok {
			r.writes(target)
		}
	}
}

func (r *reader) writer(name string, targets []string) {
	if in(name, "cp ln install") {
		targets = targets[max(len(targets)-1, 0):] // the others are only read
	}
	if name == "chmod" && len(targets) > 0 && setsID(targets[0]) {
		r.note(High, "it makes a program setuid or setgid")
	}
	for _, target := range targets {
		r.writes(target)
	}
}

// setsID reports whether a mode for chmod has the setuid or setgid bit.
func setsID(mode string) bool {
	inOctal := len(mode) == 4 && strings.ContainsAny(mode[:1], "246")
	return inOctal || strings.HasSuffix(mode, "+s")
}

func (r *reader) networker(name string, args []string) {
	if in(name, downloaders) {
		r.downloaded = true
	}
	r.note(Medium, "%s uses the network", name)
	if in(name, "nc ncat netcat") && hasFlag(args, 'e', "--exec") {
		r.note(High, "%s gives a remote host a shell", name)
	}
}

func (r *reader) git(args []string) (understood bool) {
	forced := hasFlag(args, 'f', "--force") || slices.Contains(args, "--delete") || slices.Contains(args, "--mirror")
	if forced && slices.Contains(args, "push") {
		r.note(High, "a forced push destroys history on the remote")
	}
	rest := operands(args)
	if len(rest) == 0 || slices.Contains(args, "-c") {
		return false
	}
	return in(rest[0], "status diff log show branch add blame grep ls-files rev-parse describe shortlog")
}

// isPlainSed accepts only the plainest scripts: sed can also run programs and write files.
func isPlainSed(args []string) bool {
	rest := operands(args)
	if len(rest) == 0 {
		return false
	}
	if hasFlag(args, 'i', "--in-place") || hasFlag(args, 'f', "--file") || hasFlag(args, 'e', "--expr") {
		return false
	}
	script := rest[0]
	selectsLines := strings.Trim(script, "0123456789,$pdq") == ""
	substitutes := strings.HasPrefix(script, "s/") && strings.Count(script, "/") == 3
	plainFlags := strings.HasSuffix(strings.TrimRight(script, "gp"), "/")
	return selectsLines || (substitutes && plainFlags)
}

// leaves reports whether a path may lie outside the project.
func leaves(target string) bool {
	target = path.Clean(target)
	if strings.HasPrefix(target, "/tmp/") {
		return false
	}
	return strings.ContainsAny(target[:1], "/~"+unknown) || strings.HasPrefix(target, "..")
}

// isSystemPath reports whether a path is the system's, or one of the user's dot files.
func isSystemPath(target string) bool {
	for _, prefix := range []string{"/dev/", "/etc", "/boot", "/usr", "/bin", "/lib", "/sys", "/proc", "~/."} {
		if strings.HasPrefix(target, prefix) {
			return true
		}
	}
	return target == "/"
}

// writes judges a write to a path.
func (r *reader) writes(target string) {
	switch {
	case target == "" || in(target, "/dev/null /dev/stdout /dev/stderr /dev/tty"):
	case strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/"):
		r.note(High, "it opens a raw network connection")
	case isSystemPath(target):
		r.note(High, "it writes to %s", target)
	case leaves(target) || strings.Contains(target, ".git/"):
		r.note(Medium, "it writes to %s, which may be outside the project's files", target)
	}
}

// touches notes any mention of a credential store.
func (r *reader) touches(word string) {
	const stores = ".ssh .aws .gnupg .kube .netrc .git-credentials .pypirc .password-store .azure id_rsa id_ed25519"
	for part := range strings.FieldsFuncSeq(word, func(r rune) bool { return strings.ContainsRune("/=@:", r) }) {
		if in(part, stores) || word == "/etc/shadow" {
			r.note(High, "it touches the credentials in %s", word)
		} else if in(part, ".env .npmrc") || strings.HasPrefix(part, ".env.") {
			r.note(Medium, "it touches %s, which often holds credentials", word)
		}
	}
}

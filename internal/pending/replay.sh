# Puts the task's commits on a branch on top of the user's. ws sync runs this as a task.
# It ends with one of the statuses below, or with any other if git failed.
branch=$1
base=$2 # where the workspace found the branch
mine=$3 # where the user has it
tries=$4 # how often to try to put things back

in_progress=3 # commits collide, and git waits for that to be settled
rewritten=4   # the task took back commits, which no replay can say
uncommitted=5 # changes that are in no commit are in the way
locked=6      # another git held a lock, so it has not begun
stashed=7     # it could not put the uncommitted changes back, and they are in the stash
stopped=8     # it met a lock half-way, and has put things back

git() { command git -c core.hooksPath=/dev/null -c core.editor=true "$@"; }
is_busy() {
	for state in rebase-merge rebase-apply MERGE_HEAD; do
		test -e "$(git rev-parse --git-path $state)" && return
	done
	false
}

# Git leaves a stash of this name when it can't put the uncommitted changes back itself.
autostashes() { git stash list --format='%gd %gs' | sed -n 's/ autostash$//p'; }
has_left_stash() { test "$(autostashes | wc -l)" -gt "$stashes"; }

export LANGUAGE=en # for met_lock
met_lock() {
	printf '%s\n' "$1" | grep -v 'ould not apply' | # those lines quote a commit's subject
		grep -Eq "Unable to create '.*\.lock'|cannot lock ref"
}
checked_out() { git symbolic-ref -q HEAD || git rev-parse HEAD; }

for file in index HEAD "refs/heads/$branch"; do
	test -e "$(git rev-parse --git-path "$file.lock")" && exit $locked
done
is_busy && exit $in_progress
tip=$(git rev-parse "refs/heads/$branch") || exit 1
common=$(git merge-base "$mine" "$tip")
if [ -n "$common" ] && ! git merge-base --is-ancestor "$common" "$base"; then
	base=$common # the task has taken in some of the user's commits already
fi
git merge-base --is-ancestor "$base" "$tip" || exit $rewritten

# A rebase would lose what a merge commit itself changed, so a branch with one is merged.
merges=$(git rev-list --merges "$base..$tip")
if [ -n "$merges" ]; then
	git merge-base --is-ancestor "$base" "$mine" || exit $rewritten
fi

if ! git var GIT_COMMITTER_IDENT >/dev/null 2>&1; then
	GIT_COMMITTER_NAME=$(git log -1 --format=%cn "$tip")
	GIT_COMMITTER_EMAIL=$(git log -1 --format=%ce "$tip")
	export GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_AUTHOR_NAME="$GIT_COMMITTER_NAME" GIT_AUTHOR_EMAIL="$GIT_COMMITTER_EMAIL"
fi

began=$(checked_out)
was=${began#refs/heads/}

put_back() {
	if is_busy; then
		git rebase --abort || git merge --abort || git rebase --quit || return
	fi
	if has_left_stash; then
		git stash drop -q "$(autostashes | head -n 1)" || return # $saved has the same
	fi
	git checkout -qf -B "$branch" "$tip" -- || return
	test -z "$saved" || git stash apply -q --index "$saved"
}
take_back() {
	until put_back; do
		edits=$(git diff-files -p --binary | cksum)
		tries=$((tries - 1))
		test $tries = 0 || sleep 0.2
		# Another try would wipe out what a running task has written meanwhile.
		if [ $tries = 0 ] || [ "$(git diff-files -p --binary | cksum)" != "$edits" ]; then
			test -z "$saved" || git stash store -m 'ws sync' "$saved"
			exit $stashed
		fi
	done
	test "$was" = "$branch" || git checkout -q "$was" -- || exit 1
	exit $uncommitted
}

replay() {
	git update-index -q --refresh
	saved=$(git stash create) || exit 1
	staged=$(git diff-index --cached --name-only HEAD)
	if [ "$was" != "$branch" ]; then
		test -z "$saved" || exit $uncommitted
		git checkout -q "$branch" -- || exit 1
	fi

	stashes=$(autostashes | wc -l)
	action="ws sync on $mine" # gitstate reads this from the branch's log
	if [ -n "$merges" ]; then
		said=$(export GIT_REFLOG_ACTION="$action"; git merge -q --autostash --no-edit "$mine" 2>&1)
	else
		said=$(export GIT_REFLOG_ACTION="$action"; git rebase -q --autostash --onto "$mine" "$base" 2>&1)
	fi
	status=$?
	printf '%s\n' "$said"
	if has_left_stash || met_lock "$said"; then
		take_back
	fi
	if is_busy; then
		test -z "$staged" || take_back # git would put them back unstaged
		exit $in_progress
	fi
	if [ $status = 0 ] && [ -n "$staged" ]; then
		git diff-tree -p --binary "$tip" "$saved^2" | git apply --cached --3way || take_back
	fi
	if [ "$was" != "$branch" ]; then
		git checkout -q "$was" -- || exit 1
	fi
	test $status = 0
}

said=$(replay 2>&1)
status=$?
printf '%s\n' "$said"
test "$(checked_out)" = "$began" || exit $status # another run would not know where to go back to
if [ $status = $uncommitted ] && met_lock "$said"; then
	exit $stopped
fi
# On a lock, git stash create fails silently, and git rebase says only this.
if [ $status = 1 ] && { [ -z "$said" ] || [ "$said" = "fatal: Cannot autostash" ] || met_lock "$said"; }; then
	exit $locked
fi
exit $status

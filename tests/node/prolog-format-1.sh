#!/bin/sh
# Tells slurm-collectors each job's owner, account, partition and GPUs. Name this file as Prolog in
# slurm.conf, or copy all that follows into your own. It writes only to memory, and cannot fail.
(
    PATH=/usr/bin:/bin
    umask 022
    folder=/run/slurm-collectors-jobs/$SLURMD_NODENAME
    mkdir -p "$folder" && cd "$folder" || exit 0
    printf '%s\n' "job=$SLURM_JOB_ID" "uid=$SLURM_JOB_UID" "account=${SLURM_JOB_ACCOUNT-}" \
        "partition=${SLURM_JOB_PARTITION-}" "cpus=${SLURM_JOB_CPUS_PER_NODE-}" \
        "gpus=${SLURM_JOB_GPUS-}" "cards=${CUDA_VISIBLE_DEVICES-${ROCR_VISIBLE_DEVICES-}}" \
        > "$SLURM_JOB_ID.new" && mv -f "$SLURM_JOB_ID.new" "$SLURM_JOB_ID"
    [ -z "${SLURM_JOB_SLUID-}" ] || ln -f "$SLURM_JOB_ID" "$SLURM_JOB_SLUID"
    # The collector reads a running job's record all the time, so these are of ended jobs.
    case $SLURM_JOB_ID in *0) timeout 2 find . -type f -amin +2880 -delete ;; esac
    exit 0
) < /dev/null > /dev/null 2>&1 || true

//! `zzz bundle` and `zzz model`.

use serde_json::{Value, json};
use zzz_core::binding::{Binding, Record, Version};
use zzz_core::guid::Guid;
use zzz_core::handover::Waybill;
use zzz_core::id::JobId;
use zzz_core::object::{Hash, Object};
use zzz_ship::bundle::{self, JobEntry, Manifest, NameEntry};
use zzz_ship::key::{Key, Purpose};
use zzz_ship::object::{self as ship, InMemory, Sink};
use zzz_ship::parcel::Parcel;
use zzz_ship::protocol::Offer;
use zzz_ship::{blob, code, folder, walk};

use crate::sandbox::{Output, Sandbox, assert_has, kill};
use crate::sending::{assert_went_on, fail_half_way};

/// It trusts `sender`, whose folder is its `out`.
fn recipient_of(sender: &Sandbox) -> Sandbox {
    let mut s = Sandbox::new();
    s.env.push(("THERE", "yes".into()));
    std::os::unix::fs::symlink(sender.path(""), s.path("out")).unwrap();
    s.zzz(&format!("name trust {}", sender.zzz("name key").ok())).ok();
    s
}

fn size(s: &Sandbox, file: &str) -> u64 {
    std::fs::metadata(s.path(file)).unwrap().len()
}

#[test]
fn three_volumes_open_in_every_order_and_say_what_is_missing() {
    let here = Sandbox::new();
    let checksum = fail_half_way(&here, "1M");
    here.add("--at tomorrow", "true");
    assert_eq!(here.zzz("bundle create 1 2 -o disc --volume-size 400K").ok().lines().count(), 3);
    assert!((1..=3).all(|volume| size(&here, &format!("disc.{volume}")) <= 400 << 10));
    assert_eq!(here.states(), "moved moved");
    assert_has(here.why(1), "moved to the bundle /");
    for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        let (there, mut unopened) = (recipient_of(&here), vec![1, 2, 3]);
        let mut last = Value::Null;
        for volume in order {
            unopened.retain(|&other| other != volume);
            let [long, short] = there.json(&format!("bundle open out/disc.{volume}")).try_into().unwrap();
            assert_eq!(long["missing_volumes"], if unopened.is_empty() { Value::Null } else { json!(unopened) });
            assert_eq!(long["missing_objects"].as_array().is_some_and(|it| !it.is_empty()), !unopened.is_empty());
            // A job waits only for the volumes that have some of it.
            assert_eq!(short["result"] == "incomplete", unopened.contains(&3), "{order:?}");
            last = long;
        }
        assert_went_on(&here, &there, last["id"].as_u64().unwrap(), &checksum);
        assert_eq!(there.shell("$Z bundle open out/disc.*; ls home/depot/packs").ok().lines().count(), 2);
        assert_eq!(there.json("ls --all").len(), 2);
    }
}

#[test]
fn a_job_is_queued_once_and_only_on_trust_or_request() {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    here.shell("$Z pause --queue default; SECRET=hunter2 $Z add --name probe --sh 'echo ran'").ok();
    here.shell(&format!(
        "$Z bundle create 1 --copy -o copy; $Z bundle create 1 -o moved; cp copy moved {}",
        there.path("").display()
    ))
    .ok();
    here.shell("grep hunter2 moved").fails(1, "");
    let shown = there.zzz("bundle show moved --source").ok();
    ["job 1 (probe)", "(not trusted)", r#"(sh "echo ran" :name "probe")"#]
        .into_iter()
        .for_each(|part| assert_has(&shown, part));
    assert!(!there.home.exists());
    there.zzz("bundle open moved").fails(1, &format!("`zzz name trust {}`", here.zzz("name key").ok().trim_end()));
    assert_eq!(there.states(), "");
    assert_eq!(there.zzz("bundle open moved --accept-untrusted").ok(), "1\n");
    there.zzz("bundle open copy").fails(1, "not trusted");
    there.zzz(&format!("name trust {} --as laptop", here.zzz("name key").ok())).ok();
    there.shell("$Z wait; $Z rm 1; $Z daemon stop; $Z doctor --salvage").ok();
    there.zzz("bundle open moved moved copy").fails(0, "has been queued before, as job 1");
    assert_eq!(there.json("ls --all").len(), 1);
    there.zzz("name trust laptop --remove").ok();
    there.zzz("bundle open copy").fails(1, "not trusted");
}

#[test]
fn bundling_moves_all_or_none_and_a_crash_holds_them() {
    let here = Sandbox::new();
    here.shell("$Z run -- true; $Z pause --queue default; $Z add -- echo a; $Z add -- echo b; echo mine >notes").ok();
    for (words, why) in [
        ("2 1 -o x", "nothing left to move"),
        ("2 -o no/x", "cannot write"),
        ("2 -o notes", "there already"),
        ("2 -o x --volume-size 100", "at least"),
    ] {
        here.zzz(&format!("bundle create {words}")).fails(1, why);
        assert_eq!(here.states(), "succeeded waiting waiting");
    }
    here.set_trap("before-settling");
    let creator = here.spawn("bundle create 1-3 -o x", &[]);
    kill(here.caught("before-settling"));
    Output::of(creator);
    assert_eq!(here.states(), "succeeded held held");
    assert_has(here.why(2), "`zzz bundle create 2 -o /");
    // Another file is a copy of that job. The first, which has them both, is what settles both.
    here.shell("cp x first; $Z bundle create 3 -o y; $Z bundle create 2 -o x; cmp x first").ok();
    assert_eq!(here.states(), "succeeded moved moved");
    here.shell("echo >z.zzz-draft; $Z bundle create 2 --copy -o z; [ ! -e z.zzz-draft ]").ok();
    assert_eq!(recipient_of(&here).zzz("bundle open out/y out/x").ok(), "1\n2\n1\n");
}

#[test]
fn one_job_can_be_taken_out_by_anyone_and_is_still_its_senders() {
    let (here, courier) = (Sandbox::new(), Sandbox::new());
    let checksum = fail_half_way(&here, "1M");
    here.shell("head -c 2M /dev/urandom >more; $Z add --at tomorrow --attach more -- true; $Z bundle create 1 2 -o all --volumes 4").ok();
    let extract = |volumes: &str| {
        courier.shell(&format!("cd {}; $Z bundle extract all.{volumes} --job 1 -o one", here.path("").display()))
    };
    extract("1").fails(1, "in other volumes: 2");
    extract("[12]").ok();
    assert!(size(&here, "one") < 1100 << 10);
    let there = recipient_of(&here);
    assert_eq!(there.zzz("bundle open out/one").ok(), "1\n");
    assert_went_on(&here, &there, 1, &checksum);
    assert_eq!(there.shell("$Z bundle open out/all.*").ok(), "1\n2\n");
}

#[test]
fn a_bundle_leans_only_on_what_its_recipient_has_stated() {
    let here = Sandbox::new();
    let there = recipient_of(&here);
    here.shell("$Z pause --queue default; head -c 4M /dev/urandom >data; $Z add --attach data -- true").ok();
    here.shell(&format!(
        "$Z send 1 --via 'HOME={} ZZZ_HOME={} $Z receive'; echo more >>data; $Z add --attach data -- true",
        there.path("").display(),
        there.home.display()
    ))
    .ok();
    let [assumed] = here.json("model ls").try_into().unwrap();
    let name = assumed["name"].as_str().unwrap();
    here.zzz(&format!("bundle create 2 --copy --for {name} -o whole")).fails(0, "has stated nothing");
    // Nor is hearsay enough.
    here.shell(&format!("$Z model export hearsay --of {name}; $Z model rm {name}; $Z model import hearsay --as lab"))
        .ok();
    assert_eq!(
        (&here.json("model ls")[0]["stated"], &here.json("model ls")[0]["assumed"]),
        (&json!(0), &assumed["assumed"])
    );

    there.zzz("model export out/stated").ok();
    assert_eq!(here.zzz("model import stated").ok(), "lab\n");
    here.zzz("bundle open stated").fails(1, "zzz model import");
    here.shell("$Z model export own; $Z model import own --as own; $Z model combine both lab own --common; $Z model combine any lab own").ok();
    let counts = |model| {
        here.json("model ls")
            .into_iter()
            .find(|it| it["name"] == model)
            .map(|it| [it["stated"].as_u64(), it["assumed"].as_u64()])
            .unwrap()
    };
    let known = |model: &str| here.zzz(&format!("model show {model}")).ok();
    assert_eq!((known("both"), known("any")), (known("lab"), known("own")));
    assert_eq!((counts("any")[0], counts("both")), (counts("lab")[0], counts("lab")));
    here.shell("for file in lean late; do $Z bundle create 2 --copy --for both -o $file; done").ok();
    assert!(size(&here, "whole") > 4 << 20 && size(&here, "lean") < 100_000);
    there.shell("$Z wait $($Z bundle open out/lean) && $Z rm 1-2").ok();

    crate::sandbox::until("the attachments to go", || there.shell("ls home/objects").ok().is_empty());
    there.zzz("bundle open out/late").fails(1, "objects that this home does not have: ");
    assert_eq!(there.shell("$Z bundle open out/whole out/late").ok(), "3\n4\n");
}

#[test]
fn a_home_does_not_state_what_its_jobs_may_overwrite() {
    let here = Sandbox::new();
    let there = recipient_of(&here);
    here.run("", "head -c 1M /dev/urandom >$ZZZ_JOB_DIR/result; [ $THERE ]").fails(1, "");
    here.zzz("bundle create 1 --copy -o first").ok();
    there.shell("$Z wait $($Z bundle open out/first); $Z model export out/lab").ok();
    here.shell("$Z bundle create 1 --for $($Z model import lab) -o second").ok();
    assert_eq!(there.zzz("bundle open out/second").ok(), "2\n");
}

#[test]
fn no_change_to_a_bundle_goes_unnoticed() {
    let here = Sandbox::new();
    here.shell("echo content >data; $Z add --at tomorrow --attach data -- true; $Z bundle create 1 -o sound").ok();
    let (there, sound) = (recipient_of(&here), std::fs::read(here.path("sound")).unwrap());
    let flipped = |at: usize| [&sound[..at], &[sound[at] ^ 1], &sound[at + 1..]].concat();
    for bytes in (0..sound.len()).flat_map(|at| [flipped(at), sound[..at].into()]) {
        there.write("changed", &bytes);
        assert!(bundle::Volumes::read(&[there.path("changed")]).is_err(), "{}", bytes.escape_ascii());
    }
    let content = sound.windows(7).rposition(|it| it == b"content").unwrap();
    for (bytes, why) in [
        (flipped(content), "does not match its hash"),
        (flipped(sound.len() - 1), "the signature of"),
        (sound[..content].into(), "cut short"),
        ([&sound[..], b"x"].concat(), "follows its signature"),
        (b"zzz bundle 2\n".into(), "upgrade"),
        (b"zzz bundle 1\n\xff\xff\xff\xff".into(), "over the limit"),
    ] {
        there.write("changed", bytes);
        there.zzz("bundle open out/sound changed").fails(1, why);
    }
    assert!(!there.home.join("depot").exists());
}

/// A bundle that is soundly signed, of a job that no zzz would make.
fn forge(s: &Sandbox, definition: &str, attachment: &str, in_directory: &str, claimed_signer: Option<&Key>) {
    let (objects, key) = (&mut InMemory::new(), Key::from_secret([1; 32]));
    let content = blob::pack(&b"content"[..], "".as_ref(), objects).unwrap();
    let [attachments, progress] = [attachment, in_directory].map(|name| {
        let entry = folder::Entry { name: name.into(), mode: 0o644, hash: content };
        (!name.is_empty()).then(|| objects.keep(&folder::to_object(&[entry]).unwrap()).unwrap())
    });
    let definition = code::pack(&zzz_sexp::read(definition.as_bytes()).0[0], objects).unwrap();
    let parcel =
        objects.keep(&Parcel { definition, attachments, progress, environment: None }.to_object().unwrap()).unwrap();
    let job = JobEntry::signed(JobId(1), Offer { waybill: Waybill(1), parcel, from: "\x1b[2Jfar".into() }, &key);
    let jobs = vec![JobEntry { signer: claimed_signer.unwrap_or(&key).public(), ..job }];
    let (manifest, items) =
        (Manifest { jobs, ..Manifest::new(&key).unwrap() }, walk::closure(objects, parcel).unwrap());
    bundle::write(objects, &key, &[(manifest, &items)], &s.path("forged")).unwrap().publish().unwrap();
}

#[test]
fn a_name_from_a_stranger_cannot_claim_the_disk() {
    let (s, objects, key) = (Sandbox::new(), &mut InMemory::new(), Key::from_secret([1; 32]));
    let (name, chunk) = (Hash([0; 32]).to_string(), blob::pack(&[0; 4096][..], "".as_ref(), objects).unwrap());
    let mut span = |inner, level: u32| {
        ship::Object::new(ship::Kind::Span, &[inner; 512], &(4096_u64 << (9 * level)).to_be_bytes())
            .and_then(|it| objects.keep(&it))
    };
    let entry = folder::Entry { name: name.clone().into(), mode: 0, hash: (1..=4).try_fold(chunk, &mut span).unwrap() };
    let form = zzz_sexp::read(format!(r#"(define () (run (file "x" :hash "{name}")))"#).as_bytes()).0.remove(0);
    let attachments = objects.keep(&folder::to_object(&[entry]).unwrap()).ok();
    let parcel =
        Parcel { definition: code::pack(&form, objects).unwrap(), attachments, progress: None, environment: None };
    let (guid, definition) = (
        Guid { owner: key.public(), project: "p".parse().unwrap() },
        objects.keep(&parcel.to_object().unwrap()).unwrap(),
    );
    let binding = Binding { guid, version: Version::Constant, definition, url: None };
    let record = Record { signature: key.sign(Purpose::Binding, binding.statement().as_bytes()), binding }.to_string();
    let manifest = Manifest { names: vec![NameEntry { record, volumes: vec![1] }], ..Manifest::new(&key).unwrap() };
    let items = walk::closure(objects, definition).unwrap();
    bundle::write(objects, &key, &[(manifest, &items)], &s.path("forged")).unwrap().publish().unwrap();
    s.zzz("bundle open forged").fails(1, "its attachments are over the limit of 1");
    assert_eq!(s.zzz("name ls").ok(), "");
}

#[test]
fn what_is_signed_is_still_not_believed() {
    let s = Sandbox::new();
    s.write("private", "secret");
    let (true_hash, false_hash) = (Object::new(b"content".into()).hash().to_string(), Hash([0; 32]).to_string());
    let attaching = |hash: &str| format!(r#"(run "cat" (file "x" :hash "{hash}"))"#);
    for (definition, attachment, in_directory, why) in [
        (r#"(run "true")"#.into(), "", "../../../../../escaped", r#"the path "../../../../../escaped" would escape"#),
        (r#"(run "true")"#.into(), "../x", "", "would escape"),
        (r#"(run "true")"#.into(), "x", "", "not named for its hash"),
        (r#"(run "true")"#.into(), "", "job.sexp", "of its own"),
        (format!(r#"(run "cat" (file {:?}))"#, s.path("private")), "", "", "outside the job's directory"),
        (format!(r#"(run "cat" (file "../x" :hash "{true_hash}"))"#), &true_hash, "", "no path"),
        (attaching(&false_hash), &false_hash, "", "does not match its hash"),
        (attaching(&true_hash), "", "", "cannot attach x"),
        (r#"(use "zzz://self/x")"#.into(), "", "", "only for a job file"),
        (r#"(service "x" (run "true"))"#.into(), "", "", "not a job"),
    ] {
        forge(&s, &definition, attachment, in_directory, None);
        let opened = s.zzz("bundle open forged --accept-untrusted");
        assert!(!opened.stderr.contains('\x1b'));
        opened.fails(1, why);
        crate::sandbox::until("nothing to be left", || {
            s.shell("find home/{objects,jobs,depot/drafts} -type f").ok().is_empty()
        });
    }
    assert_eq!((s.states(), s.shell("find . -name escaped").ok()), Default::default());
    forge(&s, &attaching(&true_hash), &true_hash, "", Some(&Key::from_secret([2; 32])));
    s.zzz("bundle open forged --accept-untrusted").fails(1, "on job 1 does not hold");
    std::fs::remove_file(s.path("forged")).unwrap();
    forge(&s, &attaching(&true_hash), &true_hash, "", None);
    assert_eq!(s.shell("$Z log -f $($Z bundle open forged --accept-untrusted)").ok(), "content");
}

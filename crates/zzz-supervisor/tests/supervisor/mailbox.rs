use std::time::Duration;

use zzz_supervisor::{CallError, Gone, Reply, TrySendError, mailbox};

const PATIENCE: Duration = Duration::from_secs(5);

#[tokio::test(start_paused = true)]
async fn a_full_mailbox_holds_its_senders_back() {
    let (address, mut inbox) = mailbox(2);
    address.send(1).await.unwrap();
    address.send(2).await.unwrap();
    assert!(matches!(address.try_send(3), Err(TrySendError::Full(3))));
    assert_eq!(format!("{:?}", address.try_send(3)), "Err(Full(..))");
    assert!(tokio::time::timeout(PATIENCE, address.send(3)).await.is_err());

    assert_eq!(inbox.drain().collect::<Vec<_>>(), [1, 2]);
    address.send(3).await.unwrap();
    drop(address);
    assert_eq!((inbox.receive().await, inbox.receive().await), (Some(3), None));
}

#[tokio::test(start_paused = true)]
async fn a_failed_call_says_whether_the_request_arrived() {
    let (address, mut inbox) = mailbox::<Reply<()>>(1);
    assert_eq!(address.call(|reply| reply, PATIENCE).await, Err(CallError::TimedOut));
    assert_eq!(address.call(|reply| reply, PATIENCE).await, Err(CallError::Busy));
    assert!(inbox.receive().await.unwrap().is_abandoned());

    let ignore = async { drop(inbox.receive().await) };
    assert_eq!(tokio::join!(address.call(|reply| reply, Duration::MAX), ignore).0, Err(CallError::Dropped));
    drop(inbox);
    assert_eq!(address.call(|reply| reply, PATIENCE).await, Err(CallError::Gone));
}

#[tokio::test]
async fn a_thread_answers_calls_and_its_death_is_told() {
    let (address, mut inbox) = mailbox::<(u32, Reply<u32>)>(1);
    let thread = std::thread::spawn(move || {
        while let Some((divisor, reply)) = inbox.blocking_receive() {
            reply.send(12 / divisor);
        }
    });
    assert_eq!(address.call(|reply| (3, reply), Duration::MAX).await, Ok(4));
    assert_eq!(address.call(|reply| (0, reply), Duration::MAX).await, Err(CallError::Dropped));
    address.gone().await;
    assert!(thread.join().is_err());
}

#[test]
fn an_undelivered_message_is_given_back() {
    let (address, inbox) = mailbox(1);
    drop(inbox);
    assert!(matches!(address.blocking_send("work"), Err(Gone("work"))));
}
